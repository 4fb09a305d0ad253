# @package _global_
# The training recipe of the bundled 3-D weights.
defaults:
  - override /dataset: shapes
  - override /model: pretrained

checkpoint: null
batch_size: 8
dataset:
  dimensions: 3
  test_pairs: 300
  train:
    usual_points: 18
    most_points: 140
    validation_pairs: 30
optimizer:
  learning_rate: 0.005
  weight_decay: 0.02
  warmup: 0.01
trainer:
  max_steps: 10000
  precision: bf16-mixed
  val_check_interval: 5000
  log_every_n_steps: 200
model:
  width: 32
  pair_channels: 16
  upright: false
  match_all: false
