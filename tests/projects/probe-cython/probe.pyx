cdef extern from "cuda.h":
    int CUDA_VERSION
VERSION = (MAJOR, CUDA_VERSION)
