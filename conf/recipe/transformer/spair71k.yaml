# @package _global_
trainer:
  max_steps: 800
  val_check_interval: 400
model:
  feature_dropout: 0.4
dataset:
  train:
    unfiltered: 0.5  # one training run serves both protocols
    mirror_up_to: 200
    validation_pairs: 500
