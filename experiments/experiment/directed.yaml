# @package _global_
# Eq. 25 against Eq. 26 on Willow, with the same hyperedges and training.
defaults:
  - override /dataset: willow

dataset:
  self_pairs: true
  train:
    augment: {mirror: 0.0}
model:
  triangles_per_point: 2
  neighbours_per_point: 2
  train_triangles_per_point: null
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: hnn,hnn_directed
