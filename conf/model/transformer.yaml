# @package _global_
core_steps: 3

batch_size: 32
optimizer:
  weight_decay: 0.1
  warmup: 0.05

model:
  name: transformer
  _target_: hnn_lightning.models.transformer.Transformer
  width: 128
  heads: 4
  partial: null
  label_weight: 1.0
  feature_dropout: 0.3
