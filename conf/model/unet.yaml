# @package _global_
defaults:
  - /optim: adamw
  - /trainer: segment
  - /augment: cumulus
model:
  kind: segmentation
  backbone: mobilenetv3_large_100.ra_in1k
  decoder: [64, 32, 16, 8]
  size: 96
  normalise: detail
  test_views: 4
optim:
  lr: 8e-3
  backbone_lr_factor: 0.3
split:
  val_fraction: 0.07
