# @package _global_
core_steps: 6

optimizer:
  learning_rate: 0.01

model:
  name: factored
  _target_: hnn_lightning.models.factored.Factored
  width: 32
  pair_channels: 16
  triple_channels: 4
  aligned: true
  hyperedges: null  # given if the data set has them, and otherwise sampled
  order: 3
  frame: separate
  coordinate_scale: 3.0
  partial: null
  feature_width: 128
  feature_dropout: 0.4
  feature_hiding: 0.25
