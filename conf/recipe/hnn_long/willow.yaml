# @package _global_
defaults:
  - /recipe/hnn/willow
  - _self_

optimizer:
  learning_rate: 0.015
trainer:
  max_steps: 13000
  val_check_interval: 1000
model:
  train_triangles_per_point: 8
  neighbours_per_point: 5
dataset:
  train:
    augment: {mirror: 0.0}
