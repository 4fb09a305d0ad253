name: pf_pascal
_target_: hnn_lightning.data.pf_pascal.PFPascal
source_outliers: 0
test_seed: 0
