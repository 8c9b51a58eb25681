cuda:
  12: { toolkit: 12.9.1, bindings-floor: 12.9.4 }
  13: { toolkit: 13.5.1, bindings-floor: 13.0.3 }
python: [3.11]
platforms: [linux-64, linux-aarch64, win-64]
