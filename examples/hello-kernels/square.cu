#include <cuda_runtime.h>

static __global__ void square_kernel(double *value) { *value *= *value; }

// Returns CUDA's name for the error, or nullptr.
const char *square_on_gpu(double *value) {
  double *on_gpu = nullptr;
  cudaError_t status = cudaMalloc(&on_gpu, sizeof *value);
  if (!status) status = cudaMemcpy(on_gpu, value, sizeof *value, cudaMemcpyHostToDevice);
  if (!status) {
    square_kernel<<<1, 1>>>(on_gpu);
    status = cudaGetLastError();
  }
  if (!status) status = cudaMemcpy(value, on_gpu, sizeof *value, cudaMemcpyDeviceToHost);
  cudaFree(on_gpu);
  return status ? cudaGetErrorName(status) : nullptr;
}

int nvcc_major() { return __CUDACC_VER_MAJOR__; }
