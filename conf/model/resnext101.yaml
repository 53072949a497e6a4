# @package _global_
defaults:
  - resnext50
model:
  backbone: resnext101_32x8d.tv_in1k
