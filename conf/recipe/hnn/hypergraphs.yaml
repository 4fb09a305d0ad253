# @package _global_
batch_size: 4
trainer:
  max_steps: 600
model:
  triangles_per_point: 10
