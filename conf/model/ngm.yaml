# @package _global_
core_steps: 3

optimizer:
  learning_rate: 0.005

model:
  name: ngm
  _target_: hnn_lightning.matchers.external.ngm.NGM
  width: 16
  edges: delaunay
  temperature: 0.05
  sinkhorn_iterations: 20
  feature_width: 128
  feature_dropout: 0.4
  feature_hiding: 0.25
