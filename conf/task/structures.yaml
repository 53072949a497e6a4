# @package _global_
defaults:
  - /model: unet
  - _self_
task:
  name: structures
  kind: structures
