# @package _global_
# Expansion, inner cell mass and trophectoderm, from one column of grades or from three.
defaults:
  - flat
task:
  name: gardner
  kind: gardner
