// No header of torch is included here, which keeps nvcc quick.
#include <cuda_runtime.h>

#include <cstdint>

static __global__ void square_kernel(float *values, int64_t count) {
  int64_t index = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index < count) values[index] *= values[index];
}

void launch_square(float *values, int64_t count, cudaStream_t stream) {
  square_kernel<<<(count + 255) / 256, 256, 0, stream>>>(values, count);
}
