name: tm
_target_: hnn_lightning.solvers.tm.TM
iterations: 100
hyperedges: sampled
triangles_per_point: null
neighbours_per_point: null
feature_weight: 2.0
