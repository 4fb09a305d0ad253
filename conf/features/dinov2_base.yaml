name: dinov2_base
library: transformers
model: facebook/dinov2-base
revision: null  # a commit, tag or branch; null is main, as first downloaded
size: 448
stride: 14
layer: -1
class_token: false
