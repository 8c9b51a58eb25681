linux:
  pull-request:
    - { ARCH: amd64, PY_VER: "3.10", CUDA_VER: 12.8.1, LOCAL_CTK: 1, GPU: h100, DRIVER: earliest }
    - { ARCH: arm64, PY_VER: "3.13", CUDA_VER: 13.1.0, LOCAL_CTK: 0, GPU: h100, RUNNER: big-box }
  nightly:
    - ARCH: amd64
      PY_VER: 3.13t
      CUDA_VER: 13.1.0
      GPU: a10
      GPU_COUNT: 2
      DRIVER: 590.10.01
      FLAVOR: wsl
      SHARDS: [a, { DEEP: b }]
      ENV: { MODE: nightly-pytorch, TORCH_VER: 2.10.0, TORCH_CUDA: cu130, SAY: hello }
windows:
  pull-request:
    - { ARCH: amd64, PY_VER: "3.13", CUDA_VER: 12.8.1, LOCAL_CTK: 1, GPU: t4, DRIVER_MODE: TCC }
  nightly: []
