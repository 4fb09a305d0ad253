# @package _global_
# The factored model, trained in about a minute.
defaults:
  - override /dataset: willow
  - override /model: factored

trainer:
  max_steps: 1500
dataset:
  train:
    augment: {mirror: 0.0}
