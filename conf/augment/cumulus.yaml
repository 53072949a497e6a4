# Each view is also cut at a random place and size.
views: 4
rotate: 180
gamma: 0.4
contrast: 0.25
blur: 0.12
noise: 0.1
bubbles: 0.4
neighbours: 0.4
oocytes: 0.1
sharpen: 0.1
