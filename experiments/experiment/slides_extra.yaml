# @package _global_
# Zass and Shashua's slides: two copies of 25 points, with more points in one or in both.
defaults:
  - override /dataset: synthetic

noise: 0.0
dataset:
  inliers: 25
model:
  same_scale: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: sm,sm_balanced,hgm2,hgm2_refined,hgm4
      outliers: 0,5,10,15,20,25
      dataset.source_outliers: 0,same
