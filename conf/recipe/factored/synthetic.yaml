# @package _global_
trainer:
  max_steps: 1500
model:
  frame: raw
  coordinate_scale: 1.0
