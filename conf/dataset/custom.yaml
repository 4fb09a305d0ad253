name: custom
_target_: hnn_lightning.data.custom.Custom
folder: null
test_share: 0.25
upright: false
protocol: null  # intersection or unfiltered; null follows common_only
common_only: false
by_row: false
format: null  # points, hif or hyperedges; null follows the files' suffix
directed: false
columns: null
features: null
id_column: null
group_by: null
decimal: null
variable: null
classes: null
source_outliers: 0
test_pairs: 200
rotation: 0.0
sets: 2
test_seed: 0
self_pairs: false
split: test
train:
  classes: null
  outliers: [0, 0]
  source_outliers: [0, 0]
  most_inliers: null
  holdout: null
  rotation: 0.0
  unfiltered: null
  augment: {rotation: 5.0, stretch: 0.05, jitter: 0.01, mirror: 0.0, descriptor_jitter: 0.0}
  validation_pairs: 100
