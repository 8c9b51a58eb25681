# What is built. Adding a CUDA major takes one entry here.
cuda:
  # The floors are the releases of cuda-bindings that PyTorch pins.
  12: { toolkit: 12.9.1, bindings-floor: 12.9.4 }
  13: { toolkit: 13.5.1, bindings-floor: 13.0.3 }

python: [3.11, 3.12, 3.13, 3.14]

platforms: [linux-64, linux-aarch64, win-64]
