# @package _global_
trainer:
  max_steps: 2500
model:
  triangles_per_point: 30
  train_triangles_per_point: 6
dataset:
  train:
    outliers: [0, 9]
    augment: {rotation: 10.0, stretch: 0.1, jitter: 0.02, mirror: 0.5}
