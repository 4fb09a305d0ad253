# @package _global_
# The paper's Figure 4: 20 synthetic points under noise.
defaults:
  - override /dataset: synthetic

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: tm,ipfp,rrwhm,bcagm,bcagm3,adgm1,adgm2,hgm,hnn_long,factored,pretrained
      noise: 0,0.025,0.05,0.075,0.1,0.125,0.15,0.175,0.2
