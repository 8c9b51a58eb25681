cdef extern from "cuda.h":
    int CUDA_VERSION
cdef int major(): return CUDA_VERSION // 1000
MAJOR = major()
