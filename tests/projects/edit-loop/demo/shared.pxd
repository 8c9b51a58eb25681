cdef inline int number(): return 1000
