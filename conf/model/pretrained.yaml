# @package _global_
core_steps: 6
checkpoint: pretrained

# For finetune=true
optimizer:
  learning_rate: 0.002
trainer:
  max_steps: 500
  val_check_interval: 100

model:
  name: pretrained
  _target_: hnn_lightning.matchers.pretrained.matcher.Pretrained
  width: 48
  pair_channels: 24
  upright: null
  match_all: null
