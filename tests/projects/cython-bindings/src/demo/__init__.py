from demo._version import value as value
