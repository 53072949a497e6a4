# @package _global_
defaults:
  - /model: dinov2
  - _self_
task:
  name: regression
  kind: regression
# A random zoom would hide how much of its crop the embryo fills.
augment:
  scale: 0
