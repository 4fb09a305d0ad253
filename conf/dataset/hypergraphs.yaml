name: hypergraphs
_target_: hnn_lightning.data.hypergraphs.Hypergraphs
family: uniform
nodes: null
hyperedges_per_node: 3.0
sizes: [2, 4]
replaced: 1.0
source_outliers: 0
known_matches: 0
test_pairs: 100
test_seed: 0
split: test
train:
  families: [uniform, communities, heavy_tails]
  nodes: [15, 30]
  hyperedges_per_node: [2.0, 4.0]
  sizes: [2, 4]
  graphs: 0.0
  noise: [0.0, 0.35]
  replaced: [1.0, 1.0]
  outliers: [-0.2, 0.2]  # a negative draw gives none
  source_outliers: [0.0, 0.0]
  unrelated: 0.0
  attributes: 0.0
  validation_pairs: 100
