from demo cimport shared
include "text.pxi"
cdef extern from "numbers.h":
    int from_c()
def values(int n): return 1000, shared.number(), INCLUDED, from_c(), n // -7
