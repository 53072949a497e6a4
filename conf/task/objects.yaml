# @package _global_
defaults:
  - /model: unet
  - _self_
task:
  name: objects
  kind: objects
  separate: true
trainer:
  epochs: 22
# The masks show what touches what, and what is not an object.
augment:
  neighbours: 0
  oocytes: 0
  bubbles: 0
