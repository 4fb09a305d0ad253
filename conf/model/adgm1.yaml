name: adgm1
_target_: hnn_lightning.solvers.adgm1.ADGM1
iterations: 5000
hyperedges: sampled
triangles_per_point: null
neighbours_per_point: null
feature_weight: 2.0
