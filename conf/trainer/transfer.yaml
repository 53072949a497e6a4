# @package _global_
# For few images: fits the head first, then tunes the last layers briefly.
trainer:
  head_first: true
  epochs: 4
  keep: last
  refit: true
model:
  train_last: 18
optim:
  lr: 1e-4
loss:
  coarse: 4
  l2: 60
