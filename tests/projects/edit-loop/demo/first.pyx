from libc.stdint cimport int64_t

from demo cimport shared

cdef extern from "numbers.h":
    int64_t from_c()

values = [1000, shared.number(), from_c()]
