name: rrwm
_target_: hnn_lightning.matchers.external.rrwm.RRWM
edges: delaunay
bandwidth: 0.8
feature_weight: 3.0
feature_sharpness: 1.0
iterations: 50
