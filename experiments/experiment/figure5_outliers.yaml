# @package _global_
# The paper's Figure 5: the house at gap 50, with up to 10 source points removed.
defaults:
  - override /dataset: house

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: tm,ipfp,rrwhm,bcagm,bcagm3,adgm1,adgm2,hgm,hnn_long,factored,pretrained
      outliers: range(11)
