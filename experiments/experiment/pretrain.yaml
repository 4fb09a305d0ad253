# @package _global_
# The training recipe of the bundled 2-D weights.
defaults:
  - override /dataset: shapes
  - override /model: pretrained

checkpoint: null
batch_size: 16
optimizer:
  learning_rate: 0.005
  weight_decay: 0.02
  warmup: 0.01
trainer:
  max_steps: 21000
  val_check_interval: 1500
  log_every_n_steps: 200
model:
  upright: false
  match_all: false
