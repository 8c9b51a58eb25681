from cuda.bindings cimport cydriver


def version():
    """The major and minor of the headers that this module was compiled against."""
    return cydriver.CUDA_VERSION // 1000, cydriver.CUDA_VERSION % 1000  # the guide fixes this line
