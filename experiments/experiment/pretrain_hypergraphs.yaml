# @package _global_
# The training recipe of the bundled weights for hypergraphs.
defaults:
  - override /dataset: hypergraphs
  - override /model: pretrained

checkpoint: null
batch_size: 4
optimizer:
  learning_rate: 0.012
trainer:
  max_steps: 3000
  val_check_interval: 1000
dataset:
  split: validation
  test_pairs: 20
  train:
    families: [uniform, uniform, uniform, communities, communities, heavy_tails, heavy_tails,
               small_world, lattice, email-Eu, email-Eu, contact-primary-school]
    nodes: [7, 110]
    hyperedges_per_node: [1.0, 20.0]
    sizes: [2, 5]
    graphs: 0.6
    noise: [-0.06, 0.42]
    replaced: [-0.5, 1.0]
    outliers: [-0.5, 0.4]
    source_outliers: [-0.6, 0.3]
    unrelated: 0.1
    attributes: 0.15
    validation_pairs: 60
