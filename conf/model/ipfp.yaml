name: ipfp
_target_: hnn_lightning.solvers.ipfp.IPFP
passes: 20
iterations: 50
hyperedges: sampled
triangles_per_point: null
neighbours_per_point: null
feature_weight: 2.0
