# @package _global_
# A linear head on a frozen backbone.
defaults:
  - /optim: lbfgs
  - /trainer: head
  - /augment: embryo
model:
  backbone: vit_small_patch14_dinov2.lvd142m
  stage: -3
  span: 2
  size: 308
  test_views: 1
  pooling: centre
  frozen: true
augment:
  views: 1
loss:
  coarse: 4
  l2: 20
