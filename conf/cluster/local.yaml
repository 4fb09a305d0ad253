# @package _global_
# Jobs run on this machine.
defaults:
  - override /hydra/launcher: local
