name: faq
_target_: hnn_lightning.solvers.faq.FAQ
iterations: 30
