# @package _global_
trainer:
  max_steps: 1000
model:
  frame: target
