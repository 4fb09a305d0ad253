# @package _global_
trainer:
  max_steps: 1500
  val_check_interval: 750
dataset:
  train:
    unfiltered: 0.5  # one training run serves both protocols
    mirror_up_to: 300
    most_inliers: null
    augment: {mirror: 0.0}  # which would not exchange the left and the right labels
    validation_pairs: 500
