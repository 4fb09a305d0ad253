# @package _global_
defaults:
  - /recipe/hnn/hypergraphs
