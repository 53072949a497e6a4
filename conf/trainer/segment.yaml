epochs: 36
batch_size: 16
keep: last
precision: full # so small a network is slower in bfloat16
