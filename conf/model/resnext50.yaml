# @package _global_
# The last stage is left out: its features are ImageNet's own, and tell embryos apart less well.
defaults:
  - /optim: adamw
  - /trainer: transfer
  - /augment: embryo
model:
  backbone: resnext50_32x4d.a1h_in1k
  pooling: centre
  stage: -2
  size: 288
