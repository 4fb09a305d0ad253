# @package _global_
# Zass and Shashua's slides: 25 points under an affine map, alone and with 10 more in both sets.
defaults:
  - override /dataset: synthetic

noise: 0.0
dataset:
  inliers: 25
  rotation: 180.0
  source_outliers: same
model:
  same_scale: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: sm,sm_balanced,hgm2,hgm4
      dataset.affine: 0,0.1,0.2,0.4,0.6,1
      outliers: 0,10
