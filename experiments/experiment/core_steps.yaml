# @package _global_
# How often the HNN's core should be applied.
defaults:
  - override /dataset: willow

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      core_steps: 1,2,3,5,10
      outliers: 0,5
