tensorboard:
  _target_: pytorch_lightning.loggers.TensorBoardLogger
  save_dir: null  # the job's directory
  name: tensorboard
  default_hp_metric: false
