#include "precompiled_part.h"
