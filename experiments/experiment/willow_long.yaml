# @package _global_
# The paper's network, trained for longer and on more hyperedges than by default.
defaults:
  - override /dataset: willow
  - override /model: hnn_long
