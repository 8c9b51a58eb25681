# distutils: language = c++
from cuda.bindings cimport cydriver
cdef extern from "cuda.h":
    int HEADER_VERSION "CUDA_VERSION"
value = [HEADER_VERSION // 1000, cydriver.CUDA_VERSION // 1000]
