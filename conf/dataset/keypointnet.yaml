name: keypointnet
_target_: hnn_lightning.data.keypointnet.KeypointNet
test_pairs: 1000
rotation: 0.0
sets: 2
test_seed: 0
self_pairs: false
split: test
train:
  outliers: [0, 0]
  most_inliers: null
  rotation: 0.0
  augment: {rotation: 5.0, stretch: 0.05, jitter: 0.01, mirror: 0.0}
  validation_pairs: 100
