# @package _global_
trainer:
  max_steps: 1500
model:
  feature_dropout: 0.6
