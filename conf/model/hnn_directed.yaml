# @package _global_
core_steps: 10

model:
  name: hnn_directed
  _target_: hnn_lightning.models.hnn.HNN
  width: 16
  directed: true
  triangles_per_point: 3
  neighbours_per_point: 3
  train_triangles_per_point: null
  train_neighbours_per_point: null
  hyperedges: null  # given if the data set has them, and otherwise sampled
  order: 3
  frame: separate
  coordinate_scale: 3.0
  partial: null
  feature_width: 128
  feature_dropout: 0.4
  feature_hiding: 0.25
