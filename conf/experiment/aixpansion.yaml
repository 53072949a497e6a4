# @package _global_
# The recipe of Raes et al. (2023). docs/cumulus.md says where it differs.
defaults:
  - override /task: cumulus
  - override /optim: adam
task:
  separate: false
model:
  backbone: plain
  pretrained: false
  decoder: [128, 64, 32, 16]
  size: 192
  normalise: contrast
  test_views: 1
optim:
  lr: 1e-3
  backbone_lr_factor: 1
loss:
  cross_entropy: 0
augment:
  views: 1
  blur: 0.05
trainer:
  epochs: 200
  batch_size: 32
  keep: last
  precision: auto
split:
  folds: 10
