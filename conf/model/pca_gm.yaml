# @package _global_
core_steps: 2

optimizer:
  learning_rate: 0.005

model:
  name: pca_gm
  _target_: hnn_lightning.matchers.external.pca_gm.PCAGM
  width: 128
  edges: delaunay
  temperature: 10.0
  sinkhorn_iterations: 20
  feature_dropout: 0.4
