# @package _global_
# Tasks, GPUs and nodes follow from trainer.devices and trainer.num_nodes.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  mode: MULTIRUN
  launcher:
    _target_: hydra_plugins.hnn_lightning.SlurmLauncher
    name: hnn
    timeout_min: 240
    signal_delay_s: 60
    max_num_timeout: 100
    cpus_per_task: 2
