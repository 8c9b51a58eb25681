from cuda.bindings cimport cydriver


def built_for():
    """The CUDA major of the headers that this module was compiled against."""
    return cydriver.CUDA_VERSION // 1000


def gpu_count():
    cdef int count = 0
    try:
        if cydriver.cuInit(0) == cydriver.CUDA_SUCCESS:
            cydriver.cuDeviceGetCount(&count)
    except RuntimeError:  # there is no NVIDIA driver
        pass
    return count
