# @package _global_
# The paper's Figure 4: 10 synthetic points among outliers.
defaults:
  - override /dataset: synthetic

noise: 0.03
dataset:
  inliers: 10
  scale: 1.5
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: tm,ipfp,rrwhm,bcagm,bcagm3,adgm1,adgm2,hgm,hnn_long,factored,pretrained
      outliers: range(0,101,10)
