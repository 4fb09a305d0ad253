name: willow
_target_: hnn_lightning.data.willow.Willow
classes: null
source_outliers: 0
test_pairs: 1000
rotation: 0.0
sets: 2
test_seed: 0
self_pairs: false
split: test
train:
  classes: null
  outliers: [2, 8]
  source_outliers: [0, 0]
  most_inliers: null
  holdout: null
  rotation: 0.0
  augment: {rotation: 12.0, stretch: 0.15, jitter: 0.01, mirror: 0.5, descriptor_jitter: 0.05}
  validation_pairs: 200
