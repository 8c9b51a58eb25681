// Each function queues a kernel, and returns the name of CUDA's error or else nullptr.
#pragma once

#include <cstddef>

struct Queue {
    int device;
    void *stream;
};

const char *fill(Queue queue, std::size_t count, float *out, float value);
const char *axpy(Queue queue, std::size_t count, float a, const float *x, float *y);
// This one waits for the kernel.
const char *total(Queue queue, std::size_t count, const float *x, double *result);

int toolkit_version();
