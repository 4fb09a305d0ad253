defaults:
  - /recipe/dinov2/pascal_voc@_here_
