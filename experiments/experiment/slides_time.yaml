# @package _global_
# Zass and Shashua's slides: the running time, by the number of points.
defaults:
  - override /dataset: synthetic

noise: 0.02
dataset:
  test_pairs: 20
model:
  same_scale: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: sm,sm_balanced,hgm2,hgm,hgm4
      dataset.inliers: 10,20,30,40,50,60
