name: rrwhm
_target_: hnn_lightning.solvers.rrwhm.RRWHM
walk_share: 0.2
inflation: 30.0
iterations: 300
triangles_per_point: null
neighbours_per_point: null
feature_weight: 2.0
