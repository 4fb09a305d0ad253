name: pascal_voc
_target_: hnn_lightning.data.pascal_voc.PascalVOC
protocol: intersection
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
  outliers: [0, 0]
  source_outliers: [0, 0]
  most_inliers: [12, 12]  # a batch is padded to its largest pair, so fewer would save no time
  holdout: null
  rotation: 0.0
  unfiltered: null
  mirror_up_to: 0
  augment: {rotation: 4.0, stretch: 0.04, jitter: 0.01, mirror: 0.5, descriptor_jitter: 0.0}
  validation_pairs: 1000
