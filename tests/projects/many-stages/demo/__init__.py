value = 1000
