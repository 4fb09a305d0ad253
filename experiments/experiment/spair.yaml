# @package _global_
# SPair-71k under both protocols: our networks beside pygmtools' matchers, on the same descriptors.
defaults:
  - override /dataset: spair71k
  - override /features: dinov2

matching_scores: false  # which would take longer than the matching
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: transformer,factored,rrwm,pca_gm,ngm
      dataset.protocol: intersection,unfiltered
