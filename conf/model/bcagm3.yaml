name: bcagm3
_target_: hnn_lightning.solvers.bcagm3.BCAGM3
iterations: 20
hyperedges: sampled
triangles_per_point: null
neighbours_per_point: null
feature_weight: 2.0
