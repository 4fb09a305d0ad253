# @package _global_
batch_size: 32
trainer:
  max_steps: 20000
  val_check_interval: 2000
