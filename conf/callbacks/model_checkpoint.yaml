model_checkpoint:
  _target_: pytorch_lightning.callbacks.ModelCheckpoint
  dirpath: null  # checkpoints/ in the training run's directory
  filename: "{step}"
  monitor: val/accuracy
  mode: max
  save_top_k: 3
  enable_version_counter: false  # a resumed run writes a step's file again
