ctypedef int amount

cdef enum Color:
    RED
    GREEN

cdef struct Point:
    int x
    int y

cdef int counter

cdef int twice(int n)
cdef int scaled(int n, int by=*)
cdef int checked(int n) except -1
cdef amount total(amount* values)
cdef Color favourite()
cdef Point corner()

cdef class Shape:
    cdef long width
    cdef long height
    cdef long area(self)
    cdef long edge(self)
