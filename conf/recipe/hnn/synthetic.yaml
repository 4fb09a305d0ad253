# @package _global_
trainer:
  max_steps: 1200
model:
  frame: raw
  coordinate_scale: 1.0
dataset:
  train:
    inliers: [5, 8]
    outliers: [0, 14]
