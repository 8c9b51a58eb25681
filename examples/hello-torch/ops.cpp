#include <Python.h>

#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

void launch_square(float *values, int64_t count, cudaStream_t stream);

static at::Tensor square(const at::Tensor &input) {
  if (!input.is_cuda()) return input.mul(input);
  c10::cuda::CUDAGuard guard(input.device());
  at::Tensor result = input.clone(at::MemoryFormat::Contiguous);
  if (result.numel()) {
    launch_square(result.data_ptr<float>(), result.numel(), c10::cuda::getCurrentCUDAStream());
  }
  return result;
}

TORCH_LIBRARY(hello_torch, library) { library.def("square", square); }

// Importing the module registers the operator.
PyMODINIT_FUNC PyInit__ops() {
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_ops", nullptr, -1, nullptr};
  return PyModule_Create(&module);
}
