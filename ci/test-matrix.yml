# Where the wheels are tested. `wheelweld matrix --workflow NAME` lists the jobs, and
# docs/reference/matrix.md describes this file. An axis that is left out has every value of versions.yml.
format: 1

# A job sets no driver mode, so each mode needs machines of its own.
runner-label: "{OS}-{ARCH}-gpu-{GPU}-{DRIVER}-{GPU_COUNT}{-DRIVER_MODE}"

# The GPU machines that exist. A job with no GPU runs on GitHub's own runners.
runners:
  - { PLATFORM: linux-64, GPU: [v100, l4, h100] }
  - { PLATFORM: linux-64, GPU: l4, DRIVER: earliest }
  - { PLATFORM: linux-64, GPU: h100, GPU_COUNT: 2 }
  - { PLATFORM: linux-aarch64, GPU: [l4, a100] }
  - { PLATFORM: win-64, GPU: l4, DRIVER_MODE: [TCC, MCDM] }
  - { PLATFORM: win-64, GPU: rtx4090, DRIVER_MODE: WDDM }

exclude:
  - { DRIVER: earliest, CUDA_VER: [13, newest], reason: the earliest driver is of CUDA 12 }

modes:
  torch: { packages: weldgpu-core, markers: torch }
  numba:
    packages: weldgpu-core
    markers: numba
    requires: numpy<2.4 # numba-cuda 0.30 fails with numpy 2.5
  libraries: { packages: weldgpu-libs, markers: toolkit_wheels, requires: [remotezip, uv] }

workflows:
  pull-request:
    axes:
      CUDA_VER: [built, 13.0.2]
      LOCAL_CTK: [0, 1]
      GPU: l4
      DRIVER_MODE: TCC
    include:
      - { PLATFORM: linux-64, CUDA_VER: 12, GPU: v100 }
      - { PLATFORM: linux-64, CUDA_VER: newest, GPU: h100, GPU_COUNT: 2 }
      - { PLATFORM: win-64, GPU: rtx4090, DRIVER_MODE: WDDM }

  nightly:
    - name: torch
      axes:
        MODE: torch
        PY_VER: oldest
        CUDA_VER: [12.6.3, 13.0.2] # the toolkits of the two builds
        GPU: l4
        DRIVER_MODE: TCC
        # Before DLPack's exchange API, with it, and with the stable C shim.
        TORCH_VER: &torch-versions [2.9.1, 2.12.1, 2.14.1]
        TORCH_CUDA: [cu126, cu130]

    - name: CPU-only torch
      cover: all
      axes:
        MODE: torch
        PLATFORM: [linux-64, win-64]
        PY_VER: oldest
        CUDA_VER: newest
        TORCH_VER: *torch-versions
        TORCH_CUDA: cpu

    - name: numba-cuda
      axes: { MODE: numba, PY_VER: oldest, GPU: l4, DRIVER_MODE: TCC, NUMBA_CUDA: latest }

    - name: bindings and streams
      axes:
        PY_VER: newest
        GPU: l4
        DRIVER_MODE: TCC
        BINDINGS: [floor, newest]
        PER_THREAD_STREAM: [0, 1]

    - name: machines
      axes:
        PY_VER: newest
        GPU: [v100, l4, a100, h100, rtx4090]
        GPU_COUNT: [1, 2]
        DRIVER: [earliest, latest]
        DRIVER_MODE: [TCC, MCDM, WDDM]

    # Reads the file names in every platform's wheels, so a renamed DLL shows up on Linux.
    - name: libraries
      cover: all
      axes:
        MODE: libraries
        PLATFORM: linux-64
        PY_VER: oldest
        CUDA_VER: [built, 12.6.3, 13.0.2]
        ENV: { WELDGPU_TOOLKIT_PLATFORM: [linux-64, linux-aarch64, win-64] }

  # Every wheel, under every major that it holds.
  release:
    cover: all
    axes: { GPU: l4, DRIVER_MODE: TCC }
