// Puts its folder on the search path, from which "../climbed.h" is found.
