csv:
  _target_: pytorch_lightning.loggers.CSVLogger
  save_dir: null  # the job's directory
  name: csv
