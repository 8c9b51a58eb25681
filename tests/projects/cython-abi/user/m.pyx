"""Imports only if all that it takes from base.m works as it did."""

from base cimport m

cdef m.amount[4] values = [1, 2, 4, 8]
cdef m.Shape shape = m.Shape()

assert (m.counter, m.twice(2), m.scaled(2, 5), m.total(values)) == (7, 4, 10, 3)
assert (m.favourite() == m.GREEN, m.corner().y) == (True, 2)
assert (shape.width, shape.area(), shape.edge()) == (3, 12, 14)
try:
    m.checked(1)
except ValueError:
    pass
else:
    raise AssertionError("the error was lost")
