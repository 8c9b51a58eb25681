x = 1
cdef nonsense y
