# @package _global_
batch_size: 16
trainer:
  max_steps: 300000
model:
  frame: separate
dataset:
  train:
    outliers: [0, 0]
    most_inliers: [3, 12]
    augment: {rotation: 0.0, stretch: 0.0, jitter: 0.0, mirror: 0.0}
