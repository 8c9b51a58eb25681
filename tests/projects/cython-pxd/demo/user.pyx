from demo cimport shared

value = shared.number()
