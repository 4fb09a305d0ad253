# @package _global_
defaults:
  - /recipe/hnn/pascal_voc
