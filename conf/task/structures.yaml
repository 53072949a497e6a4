# @package _global_
defaults:
  - /model: structures_unet
task:
  name: structures
  kind: structures
