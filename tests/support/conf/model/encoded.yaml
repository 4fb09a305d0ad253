name: encoded
_target_: tests.support.plugins.Encoded
encoder:
  _target_: torch.nn.Linear
  in_features: 2
  out_features: 4
