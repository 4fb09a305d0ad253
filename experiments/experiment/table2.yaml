# @package _global_
# The paper's Table 2: Pascal VOC.
defaults:
  - override /dataset: pascal_voc

dataset:
  self_pairs: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: tm,ipfp,rrwhm,bcagm,bcagm3,adgm1,adgm2,hgm,hnn_long,factored,pretrained
