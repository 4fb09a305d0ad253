# @package _global_
trainer:
  max_steps: 5000
# With 20 images a class, the network soon overfits to the descriptors.
model:
  feature_width: 64
  feature_dropout: 0.5
  feature_hiding: 0.4
