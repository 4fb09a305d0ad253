early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: val/accuracy
  mode: max
  patience: 3  # validations
  min_delta: 0.0
