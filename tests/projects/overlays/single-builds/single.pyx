cdef extern from "cuda.h":
    int CUDA_VERSION

VERSION = CUDA_VERSION
