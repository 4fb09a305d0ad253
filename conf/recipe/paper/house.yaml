# @package _global_
batch_size: 3
model:
  frame: raw
dataset:
  train:
    source_points: [4, 10]
    target_points: [10, 20]
    augment: {rotation: 0.0, stretch: 0.0, jitter: 0.0, mirror: 0.0}
