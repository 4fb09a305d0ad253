name: sm
_target_: hnn_lightning.solvers.sm.SM
balanced: false
bandwidth: 0.15
same_scale: false
feature_weight: 2.0
