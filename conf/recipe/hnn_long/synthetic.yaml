# @package _global_
defaults:
  - /recipe/hnn/synthetic
  - _self_

batch_size: 4
optimizer:
  learning_rate: 0.015
trainer:
  max_steps: 9000
  val_check_interval: 1000
model:
  triangles_per_point: 8
  neighbours_per_point: 4
  train_triangles_per_point: 3
  train_neighbours_per_point: 2
dataset:
  train:
    inliers: [8, 20]
    outliers: [0, 80]
    skew: 4.0
    noise: [0.0, 0.22]
