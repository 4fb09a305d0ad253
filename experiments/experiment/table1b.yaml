# @package _global_
# The paper's Table 1b: Willow with 5 outliers.
defaults:
  - override /dataset: willow

outliers: 5
dataset:
  self_pairs: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: tm,ipfp,rrwhm,bcagm,bcagm3,adgm1,adgm2,hgm,hnn_long,factored,pretrained
