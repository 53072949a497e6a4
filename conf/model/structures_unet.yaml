# @package _global_
defaults:
  - /optim: adamw
  - /trainer: structures
  - /augment: structures
model:
  kind: segmentation
  backbone: resnet18.a1_in1k
  decoder: [64, 32, 16, 16]
  size: 96 # the least: thin structures raise it
  normalise: detail
  test_views: 4
optim:
  lr: 3e-3
split:
  val_fraction: 0.07
