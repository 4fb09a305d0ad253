# @package _global_
batch_size: 4
model:
  frame: separate
dataset:
  train:
    outliers: [0, 9]
    augment: {rotation: 0.0, stretch: 0.0, jitter: 0.0, mirror: 0.0, descriptor_jitter: 0.0}
