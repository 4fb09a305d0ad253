# @package _global_
batch_size: 4
trainer:
  max_steps: 800
