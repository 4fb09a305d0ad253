name: synthetic
_target_: hnn_lightning.data.synthetic.Synthetic
dimensions: 2
sets: 2
inliers: 20
source_outliers: 0
scale: 1.0
rotation: 0.0
affine: 0.0
test_pairs: 100
test_seed: 0
split: test
train:
  inliers: [6, 14]
  outliers: [0, 20]
  source_outliers: [0, 0]
  skew: 1.0
  noise: [0.0, 0.2]
  scale: [0.9, 1.6]
  rotation: 0.0
  affine: [0.0, 0.0]
  augment: {rotation: 0.0, stretch: 0.0, jitter: 0.0, mirror: 0.0, descriptor_jitter: 0.0}
  validation_pairs: 100
