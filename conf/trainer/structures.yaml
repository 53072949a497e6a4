epochs: 30
batch_size: 8
keep: last
