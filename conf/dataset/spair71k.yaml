name: spair71k
_target_: hnn_lightning.data.spair71k.SPair71k
protocol: intersection
classes: null
source_outliers: 0
test_pairs: all
rotation: 0.0
sets: 2
test_seed: 0
split: test
train:
  classes: null
  outliers: [0, 0]
  source_outliers: [0, 0]
  most_inliers: null
  rotation: 0.0
  unfiltered: null
  mirror_up_to: 0
  augment: {rotation: 4.0, stretch: 0.04, jitter: 0.01, mirror: 0.0, descriptor_jitter: 0.0}
  validation_pairs: 1000
