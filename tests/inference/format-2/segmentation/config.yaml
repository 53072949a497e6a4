task:
  name: cumulus
  kind: segmentation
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
  separate: true
  options: {}
model:
  backbone: test_resnet
  pooling: native
  stage: -1
  span: 1
  hidden: []
  dropout: 0.0
  decoder:
  - 16
  - 8
  - 8
  widths: []
  kernels: []
  depth: 1
  batch_norm: true
  test_views: 1
  size: 32
  colour: false
  locate: true
  normalise: detail
  kind: segmentation
  pretrained: false
  weights: null
  frozen: false
  train_last: 0
augment:
  views: 4
  flips: true
  rotate: 180.0
  scale: 0.0
  shift: 0.0
  gamma: 0.4
  contrast: 0.25
  blur: 0.12
  noise: 0.1
  bubbles: 0.4
  neighbours: 0.4
  oocytes: 0.1
  sharpen: 0.1
loss:
  cross_entropy: 1.0
  dice: 1.0
  coarse: 0.0
  label_smoothing: 0.0
  l2: 0.0
optim:
  name: adamw
  lr: 0.008
  backbone_lr_factor: 1.0
  weight_decay: 0.01
  momentum: 0.9
  schedule: cosine
  step_epochs: 10
  step_factor: 0.5
trainer:
  epochs: 60
  batch_size: 8
  min_batches: 0
  keep: last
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
  val_fraction: 0.07
columns:
  image: null
  label: null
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
  data: complexes/masks.csv
  data_sha256: 728aebc1abd51d922adb2c2c834ef5e94ccd82af4db1aba80fbdf7a0b9103999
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
