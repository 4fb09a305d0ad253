# @package _global_
# The sampling and training of Liao, Xu and Ling (2021), with conf/recipe/paper/ for each data set.
loss:
  name: bce
optimizer:
  name: amsgrad
  learning_rate: 0.001
  weight_decay: 0.0
  warmup: 0.0
  anneal: false
  decay: 0.96
  decay_every: 10000
trainer:
  max_steps: 100000
  gradient_clip_val: null
  val_check_interval: 2000
model:
  triangles_per_point: null
  neighbours_per_point: null
  train_triangles_per_point: null
  train_neighbours_per_point: null
  coordinate_scale: 1.0
