#include <Python.h>

const char *square_on_gpu(double *value);
int nvcc_major();

static PyObject *square(PyObject *, PyObject *argument) {
  double value = PyFloat_AsDouble(argument);
  if (PyErr_Occurred()) return nullptr;
  if (const char *error = square_on_gpu(&value)) return PyErr_Format(PyExc_RuntimeError, "%s", error);
  return PyFloat_FromDouble(value);
}

static PyObject *built_for(PyObject *, PyObject *) { return PyLong_FromLong(nvcc_major()); }

PyMODINIT_FUNC PyInit_hello_kernels() {
  static PyMethodDef methods[] = {{"square", square, METH_O}, {"built_for", built_for, METH_NOARGS}, {}};
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, "hello_kernels", nullptr, 0, methods};
  return PyModuleDef_Init(&module);
}
