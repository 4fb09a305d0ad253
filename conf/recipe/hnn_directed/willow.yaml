# @package _global_
defaults:
  - /recipe/hnn/willow
  - _self_

# Unlike attention, sums do not generalise to more hyperedges, so tests sample as training does.
model:
  triangles_per_point: 2
  neighbours_per_point: 2
  train_triangles_per_point: null
dataset:
  train:
    augment: {mirror: 0.0}
