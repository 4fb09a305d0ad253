# @package _global_
# The paper's Figure 5: 20 of the house's points against 30, by the gap between the frames.
defaults:
  - override /dataset: house

outliers: 10
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: tm,ipfp,rrwhm,bcagm,bcagm3,adgm1,adgm2,hgm,hnn_long,factored,pretrained
      dataset.gap: range(10,101,10)
