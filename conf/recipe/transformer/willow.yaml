# @package _global_
trainer:
  max_steps: 600
  val_check_interval: 300
model:
  width: 96
dataset:
  train:
    augment: {mirror: 0.0}  # which would not exchange the left and the right labels
