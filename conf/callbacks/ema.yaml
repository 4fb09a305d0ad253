ema:
  _target_: pytorch_lightning.callbacks.EMAWeightAveraging
  decay: 0.99
  update_every_n_steps: 1
  update_starting_at_step: null
