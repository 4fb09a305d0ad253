# @package _global_
batch_size: 4
trainer:
  max_steps: 3500
model:
  frame: target
  triangles_per_point: 10
  train_triangles_per_point: 3
  neighbours_per_point: 2
dataset:
  train:
    source_points: [15, 30]
    target_points: [25, 30]
