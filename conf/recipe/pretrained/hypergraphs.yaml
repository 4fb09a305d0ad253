# @package _global_
model:
  _target_: hnn_lightning.models.aligner.network.Aligner
  width: 64
  pair_channels: 32
