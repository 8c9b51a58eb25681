cdef int major()
cdef inline int number(): return 1
