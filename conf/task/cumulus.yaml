# @package _global_
defaults:
  - /model: unet
task:
  name: cumulus
  kind: segmentation
  separate: true
