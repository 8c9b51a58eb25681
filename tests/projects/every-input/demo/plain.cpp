#include "numbers.h"

extern "C" void *PyInit_plain() { return reinterpret_cast<void *>(from_c()); }
