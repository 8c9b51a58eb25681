# Where the packages are tested. `wheelweld matrix --workflow NAME` lists a workflow's jobs.
# Platforms, Pythons and CUDA versions are those of ci/versions.yml unless an axis names others.
format: 1

# The label of your GPU runners. A job with no GPU runs on GitHub's own runners.
# {-DRIVER_MODE} adds -TCC, -WDDM or -MCDM for a Windows job that names a driver mode.
runner-label: "{OS}-{ARCH}-gpu-{GPU}-{DRIVER}-{GPU_COUNT}{-DRIVER_MODE}"

workflows:
  pull-request:
    axes: { GPU: l4 }
  nightly:
    axes: { GPU: l4, BINDINGS: [floor, newest], LOCAL_CTK: [0, 1] }
  release:
    cover: all
    axes: { GPU: l4 }
