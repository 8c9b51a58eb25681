#include <linked.h>

#include "../climbed.h"

#ifndef FROM_FLAGS
#define FROM_FLAGS 0
#endif

static int from_c() { return 1000 + FROM_SETUP + FROM_FLAGS + LINKED + CLIMBED + PRECOMPILED; }
