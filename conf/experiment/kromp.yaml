# @package _global_
# For the public blastocysts of Kromp et al. (2023). DATA is their folder, which is known by its label files.
defaults:
  - override /task: gardner
