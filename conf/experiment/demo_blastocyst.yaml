# @package _global_
# Small enough to learn the demo's drawings quickly, from random weights.
defaults:
  - override /model: resnet18
note: These figures come from synthetic images. They say nothing about accuracy on real ones.
model:
  backbone: resnet10t
  pretrained: false
  size: 80
trainer:
  epochs: 7
