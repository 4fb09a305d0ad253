# @package _global_
defaults:
  - /recipe/hnn/house
