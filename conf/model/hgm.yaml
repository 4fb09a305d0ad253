name: hgm
_target_: hnn_lightning.solvers.hgm.HGM
order: 3
closest: 60
matches: all
bandwidth: null
no_match: 0.1
same_scale: false
