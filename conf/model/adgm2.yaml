name: adgm2
_target_: hnn_lightning.solvers.adgm2.ADGM2
iterations: 5000
hyperedges: sampled
triangles_per_point: null
neighbours_per_point: null
feature_weight: 2.0
