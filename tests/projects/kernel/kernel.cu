__global__ void kernel(int *out) { *out = 1; }

extern "C" int nvcc_major() { return __CUDACC_VER_MAJOR__; }
extern "C" int host_gcc() { return __GNUC__; }
