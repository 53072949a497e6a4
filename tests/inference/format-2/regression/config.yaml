task:
  name: regression
  kind: regression
  hierarchy: {}
  grades: {}
  meanings: {}
  positive: null
  critical: null
  ordinal: false
  balance: false
  sensitivity: null
  specificity: null
  aliases: {}
  use_size: true
  not_missing: []
  structures: null
  ignore: null
  max_size: 512
  separate: false
  options: {}
model:
  backbone: plain
  pooling: native
  stage: -1
  span: 1
  hidden: []
  dropout: 0.0
  decoder: []
  widths:
  - 8
  - 8
  kernels:
  - 3
  - 3
  depth: 1
  batch_norm: true
  test_views: 2
  size: 32
  colour: false
  locate: true
  normalise: contrast
  kind: classification
  pretrained: false
  weights: null
  frozen: false
  train_last: 0
augment:
  views: 1
  flips: true
  rotate: 180.0
  scale: 0.0
  shift: 0.04
  gamma: 0.4
  contrast: 0.0
  blur: 0.3
  noise: 0.0
  bubbles: 0.0
  neighbours: 0.0
  oocytes: 0.0
  sharpen: 0.0
loss:
  cross_entropy: 1.0
  dice: 1.0
  coarse: 0.0
  label_smoothing: 0.0
  l2: 0.0
optim:
  name: adamw
  lr: 0.001
  backbone_lr_factor: 1.0
  weight_decay: 0.01
  momentum: 0.9
  schedule: cosine
  step_epochs: 10
  step_factor: 0.5
trainer:
  epochs: 6
  batch_size: 16
  min_batches: 0
  keep: best
  patience: 0
  val_rounds: 1
  refit: false
  head_first: false
  device: auto
  precision: full
  workers: null
split:
  seed: 0
  folds: null
  test_fraction: 0.2
  val_fraction: 0.2
columns:
  image: null
  label: diameter
  group: null
  fold: null
  mask: null
images: null
channel: null
um_per_px: null
seed: 0
init_from: null
other_patients: false
note: null
keep_folds: false
loggers: {}
sweep:
  cases: []
  over: []
  trials: 0
  pick: true
network: {}
loss_fn: {}
optimizer: {}
scheduler: {}
transform: {}
callbacks: {}
lightning: {}
provenance:
  data: grades/grades.csv
  data_sha256: 3094f77328f25cdadf874a054686c3c6ccb8fbb7425fb841f7326d4074842a55
  method: training
  device: CPU (1 threads), float32
  versions:
    python: 3.11.7
    opencv: 5.1.0
    imaging: 0.1.0
    torch: 2.14.1
    lightning: 2.6.6
    timm: 1.1.0
    segmentation-models-pytorch: 0.6.0
    albumentations: 2.0.8
    pillow: 13.1.0
    numpy: 2.4.6
