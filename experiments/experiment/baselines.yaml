# @package _global_
# Our matchers beside those of pygmtools on Willow, with the same descriptors and test pairs.
defaults:
  - override /dataset: willow
  - override /features: dinov2

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: rrwm,pca_gm,ngm,rrwhm,pretrained,factored
      outliers: 0,5
