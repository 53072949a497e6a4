# @package _global_
# Small enough to learn the demo's drawings from random weights in seconds.
defaults:
  - override /task: cumulus
note: These figures come from synthetic images. They say nothing about accuracy on real ones.
model:
  backbone: resnet18
  pretrained: false
  size: 64
augment:
  oocytes: 0
  sharpen: 0
optim:
  lr: 3e-3
  backbone_lr_factor: 1
trainer:
  epochs: 14
  batch_size: 8
  precision: auto
