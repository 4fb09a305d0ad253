name: house
_target_: hnn_lightning.data.house.House
gap: 50
source_outliers: 0
test_seed: 0
split: test
train:
  source_points: [8, 20]
  target_points: [15, 25]
  augment: {rotation: 2.0, stretch: 0.02, jitter: 0.0, mirror: 0.0, descriptor_jitter: 0.0}
  validation_pairs: 100
