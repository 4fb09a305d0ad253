# @package _global_
# The paper's network, with the longer recipes of conf/recipe/hnn_long/.
defaults:
  - hnn
