name: dinov2
library: transformers
model: facebook/dinov2-small
revision: null  # a commit, tag or branch; null is main, as first downloaded
size: 448
stride: 14
layer: -1
class_token: false
