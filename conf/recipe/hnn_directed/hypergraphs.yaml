# @package _global_
defaults:
  - /recipe/hnn/hypergraphs
  - _self_

# Each hyperedge is listed in six orderings, so there are fewer.
trainer:
  max_steps: 300
model:
  triangles_per_point: 3
  neighbours_per_point: 1
