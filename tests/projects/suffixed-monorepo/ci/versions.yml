cuda:
  12: { toolkit: 12.9.1 }
  13: { toolkit: 13.5.1 }
python: [3.11]
platforms: [linux-64]
