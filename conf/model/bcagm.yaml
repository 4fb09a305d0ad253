name: bcagm
_target_: hnn_lightning.solvers.bcagm.BCAGM
iterations: 20
hyperedges: sampled
triangles_per_point: null
neighbours_per_point: null
feature_weight: 2.0
