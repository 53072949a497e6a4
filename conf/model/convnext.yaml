# @package _global_
defaults:
  - dinov2
model:
  backbone: convnext_tiny.fb_in22k_ft_in1k
  stage: 2
  span: 1
  size: 224
  test_views: 2
augment:
  views: 6
