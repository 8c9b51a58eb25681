cuda:
  13: { toolkit: 13.5.1 }
python: [3.11, 3.12, 3.13, 3.14]
platforms: [linux-64, win-64]
