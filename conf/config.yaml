# docs/settings.md explains each setting.
defaults:
  - _self_
  - dataset: synthetic
  - model: hnn
  - optional recipe: ${model}/${dataset}
  - features: none
  - optional recipe@features: ${features}/${dataset}
  - optional feature_recipe: ${model}/${dataset}/${features}
  - optional dataset@test_dataset: null
  - callbacks: none
  - logger: none
  - cluster: local
  - search: null
  - experiment: null
  - optional recipe@_global_: ${experiment}/${dataset}
  - override hydra/help: manual
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# The test condition
outliers: 0
noise: null  # 0.05 for dataset=synthetic, 0.1 for hypergraphs, and otherwise 0
checkpoint: null
matching_scores: true

# Training. The model's recipe for the data set overrides some of these.
core_steps: null
finetune: false
seed: 0
batch_size: 8
loss:
  _target_: null
  name: cross_entropy
optimizer:
  _target_: null
  name: muon
  learning_rate: 0.02
  weight_decay: 0.01
  warmup: 0.03
  anneal: true
  decay: 1.0
  decay_every: 10000
scheduler:
  _target_: null
  interval: step
  monitor: val/accuracy
trainer:
  max_steps: 2000
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: 32-true
  gradient_clip_val: 1.0
  accumulate_grad_batches: 1
  val_check_interval: 500
  log_every_n_steps: 50
  enable_progress_bar: true

# Where and how it runs
data_dir: null
output_dir: outputs
tags: []
fresh: false
debug: false
parallel: auto
workers: null
compile: false
checkpoint_seconds: 10
wandb:
  mode: auto
  project: hnn-lightning
  entity: null
  group: null
  upload_own_data: false

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${expand_home:${output_dir}}/sweeps/${sweep_name:${hydra.overrides.task}}
