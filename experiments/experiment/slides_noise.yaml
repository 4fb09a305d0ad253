# @package _global_
# Zass and Shashua's slides: two copies of 25 points, one with noise.
defaults:
  - override /dataset: synthetic

dataset:
  inliers: 25
model:
  same_scale: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: sm,sm_balanced,hgm2,hgm2_refined,hgm4
      noise: 0,0.05,0.1,0.15,0.2,0.3,0.4
