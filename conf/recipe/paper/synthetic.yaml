# @package _global_
batch_size: 4
model:
  frame: raw
dataset:
  train:
    inliers: [5, 8]
    outliers: [0, 14]
    skew: 1.0
    noise: [0.0, 0.2]
    scale: [0.9, 1.6]
    augment: {rotation: 0.0, stretch: 0.0, jitter: 0.0, mirror: 0.0}
