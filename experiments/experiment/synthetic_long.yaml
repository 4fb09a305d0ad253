# @package _global_
# The paper's network, trained on the whole range of its two synthetic curves.
defaults:
  - override /dataset: synthetic
  - override /model: hnn_long
