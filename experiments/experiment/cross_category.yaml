# @package _global_
# Train on each of Willow's classes alone, and test on all: a row of the table for each.
defaults:
  - override /dataset: willow
  - override /model: factored

trainer:
  max_steps: 1500
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset.train.classes: Car,Duck,Face,Motorbike,Winebottle
