// weldgpu.kernels._launch: the kernels, on raw addresses. The Python side checks the tensors.
#include <Python.h>

#include "kernels.h"

namespace {

using Address = unsigned long long;

template <typename T>
T *at(Address address) {
    return reinterpret_cast<T *>(address);
}

// False, with an exception set, if the work failed.
template <typename Work>
bool without_gil(Work work) {
    PyThreadState *thread = PyEval_SaveThread();
    const char *error = work();
    PyEval_RestoreThread(thread);
    if (error) PyErr_SetString(PyExc_RuntimeError, error);
    return !error;
}

PyObject *py_fill(PyObject *, PyObject *args) {
    int device;
    Address stream, count, out;
    float value;
    if (!PyArg_ParseTuple(args, "iKKKf", &device, &stream, &count, &out, &value)) return nullptr;
    auto work = [&] { return fill({device, at<void>(stream)}, count, at<float>(out), value); };
    return without_gil(work) ? Py_NewRef(Py_None) : nullptr;
}

PyObject *py_axpy(PyObject *, PyObject *args) {
    int device;
    Address stream, count, x, y;
    float a;
    if (!PyArg_ParseTuple(args, "iKKfKK", &device, &stream, &count, &a, &x, &y)) return nullptr;
    auto work = [&] {
        return axpy({device, at<void>(stream)}, count, a, at<float>(x), at<float>(y));
    };
    return without_gil(work) ? Py_NewRef(Py_None) : nullptr;
}

PyObject *py_total(PyObject *, PyObject *args) {
    int device;
    Address stream, count, x;
    double sum;
    if (!PyArg_ParseTuple(args, "iKKK", &device, &stream, &count, &x)) return nullptr;
    auto work = [&] { return total({device, at<void>(stream)}, count, at<float>(x), &sum); };
    return without_gil(work) ? PyFloat_FromDouble(sum) : nullptr;
}

int add_constants(PyObject *module) {
    return PyModule_AddIntConstant(module, "BUILD_CUDA_VERSION", toolkit_version());
}

PyMethodDef methods[] = {
    {"fill", py_fill, METH_VARARGS, nullptr},
    {"axpy", py_axpy, METH_VARARGS, nullptr},
    {"total", py_total, METH_VARARGS, nullptr},
    {},
};

PyModuleDef_Slot slots[] = {
    {Py_mod_exec, reinterpret_cast<void *>(add_constants)},
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_launch", nullptr, 0, methods, slots};

}  // namespace

PyMODINIT_FUNC PyInit__launch() { return PyModuleDef_Init(&definition); }
