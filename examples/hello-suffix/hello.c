#include <Python.h>
#include <cuda.h>

static PyObject *built_for(PyObject *module, PyObject *unused) {
  return PyLong_FromLong(CUDA_VERSION / 1000);
}

PyMODINIT_FUNC PyInit_hello(void) {
  static PyMethodDef methods[] = {{"built_for", built_for, METH_NOARGS}, {0}};
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, "hello", NULL, 0, methods};
  return PyModuleDef_Init(&module);
}
