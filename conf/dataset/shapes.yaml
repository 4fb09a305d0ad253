name: shapes
_target_: hnn_lightning.data.shapes.Shapes
dimensions: 2
test_pairs: 1000
test_seed: 0
split: test
train:
  usual_points: 14
  most_points: 110
  unrelated: 0.06
  augment: {rotation: 0.0, stretch: 0.0, jitter: 0.0, mirror: 0.0, descriptor_jitter: 0.0}
  validation_pairs: 300
