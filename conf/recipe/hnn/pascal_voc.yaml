# @package _global_
batch_size: 32
optimizer:
  learning_rate: 0.01
trainer:
  max_steps: 20000
  val_check_interval: 2000
model:
  triangles_per_point: 10
  train_triangles_per_point: 3
dataset:
  train:
    most_inliers: [8, 12]
