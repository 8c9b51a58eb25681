counter = 7

cdef int twice(int n):
    return 2 * n

cdef int scaled(int n, int by=2):
    return <int>(n * by)

cdef int checked(int n) except -1:
    raise ValueError(n)

cdef amount total(amount* values):
    return values[0] + values[1]

cdef Color favourite():
    return GREEN

cdef Point corner():
    cdef Point point
    point.x, point.y = 1, 2
    return point

cdef class Shape:
    def __init__(self):
        self.width, self.height = 3, 4

    cdef long area(self):
        return self.width * self.height

    cdef long edge(self):
        return 2 * (self.width + self.height)
