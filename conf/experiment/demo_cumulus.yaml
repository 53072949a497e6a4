# @package _global_
# Small enough to learn the demo's drawings quickly, from random weights.
defaults:
  - override /task: cumulus
note: These figures come from synthetic images. They say nothing about accuracy on real ones.
model:
  backbone: resnet18
  pretrained: false
  decoder: [64, 32, 16, 16]
  size: 64
augment:
  neighbours: 0.25
  oocytes: 0
  sharpen: 0
  blur: 0
optim:
  lr: 8e-3
  backbone_lr_factor: 1
trainer:
  epochs: 14
  batch_size: 8
  precision: auto
