# @package _global_
# Coordinates alone need more steps, so the network is narrower. Mirror images cost nothing.
core_steps: 4
optimizer:
  weight_decay: 0.03
trainer:
  max_steps: 4000
  val_check_interval: 2000
model:
  width: 64
dataset:
  train:
    unfiltered: null
    mirror_up_to: 2000
