# The descriptors of cropped objects.
size: 224
layer: [8, -1]
class_token: true
