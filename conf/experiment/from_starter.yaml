# @package _global_
# Fine-tuning on a handful of outlines. init_from=starter:cumulus chooses it.
defaults:
  - override /task: cumulus
init_from: starter:cumulus
note: >-
  This model was fine-tuned from starter:cumulus, which learnt from drawings.
  Test outlines that began as the starter's own flatter it, most of all if nobody corrected them.
model:
  train_last: 1 # an encoder trained on five images forgets the faint cells that they lack
augment:
  neighbours: 0.25
optim:
  lr: 3e-4
trainer:
  epochs: 10
  min_batches: 10
split:
  val_fraction: 0 # nothing is chosen by validation, and every outline counts
