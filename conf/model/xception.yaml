# @package _global_
defaults:
  - resnext50
model:
  backbone: legacy_xception.tf_in1k
  stage: -1
