# The body of both compiled modules. Every call into the runtime runs with the GIL released.

cimport cython
from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBUF_WRITABLE,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from libc.stdint cimport uintptr_t

from numbers import Integral

from weldgpu.runtime._errors import NO_DRIVER, CudaError, name_without_driver

cdef extern from "cuda_runtime_api.h" nogil:
    """
    #ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    #define COMPILED_PER_THREAD 1
    #else
    #define COMPILED_PER_THREAD 0
    #endif
    """
    const bint COMPILED_PER_THREAD
    const int CUDART_VERSION
    ctypedef void* cudaStream_t
    ctypedef enum cudaError_t:
        cudaSuccess
        cudaErrorInsufficientDriver
        cudaErrorNoDevice
    enum cudaMemcpyKind:
        cudaMemcpyDefault

    const char* cudaGetErrorName(cudaError_t)
    const char* cudaGetErrorString(cudaError_t)
    cudaError_t cudaDriverGetVersion(int*)
    cudaError_t cudaRuntimeGetVersion(int*)
    cudaError_t cudaGetDeviceCount(int*)
    cudaError_t cudaMalloc(void**, size_t)
    cudaError_t cudaFree(void*)
    cudaError_t cudaMemsetAsync(void*, int, size_t, cudaStream_t)
    cudaError_t cudaMemcpyAsync(void*, const void*, size_t, cudaMemcpyKind, cudaStream_t)
    cudaError_t cudaStreamSynchronize(cudaStream_t)

PER_THREAD_DEFAULT_STREAM = COMPILED_PER_THREAD


cdef str text_or(const char* text, str otherwise):
    # On Windows, CUDA 13's runtime has its strings from the driver, and with none they are NULL.
    return text.decode() if text != NULL else otherwise


cdef int check(cudaError_t status) except -1 nogil:
    cdef int driver_version = 0
    if status == cudaSuccess:
        return 0
    cudaDriverGetVersion(&driver_version)
    with gil:
        name = text_or(cudaGetErrorName(status), name_without_driver(status))
        detail = text_or(cudaGetErrorString(status), "the runtime found no driver that it can use")
        if status == cudaErrorInsufficientDriver and driver_version == 0:
            # The runtime's own text would blame the version of a driver that is not there.
            detail = NO_DRIVER
        raise CudaError(name, detail)


def runtime_version():
    """The version of the built-in runtime, such as 12090 for 12.9."""
    cdef int version
    cdef cudaError_t status
    with nogil:
        status = cudaRuntimeGetVersion(&version)
        if status == cudaErrorInsufficientDriver:  # on Windows, CUDA 13 asks the driver for it
            version = CUDART_VERSION
        else:
            check(status)
    return version


def device_count():
    """The number of visible GPUs."""
    cdef int count = 0
    cdef cudaError_t status
    with nogil:
        status = cudaGetDeviceCount(&count)
        if status != cudaErrorNoDevice:
            check(status)
    return count


def malloc(size_t size):
    """The address of `size` new bytes on the current device. Give them back with `free`."""
    cdef void* pointer = NULL
    with nogil:
        check(cudaMalloc(&pointer, size))
    return <uintptr_t>pointer


def free(uintptr_t pointer):
    """Give back what `malloc` returned."""
    with nogil:
        check(cudaFree(<void*>pointer))


def memset(uintptr_t pointer, unsigned char value, size_t size):
    """Queue the setting of `size` bytes to `value` on the default stream."""
    with nogil:
        check(cudaMemsetAsync(<void*>pointer, value, size, NULL))


def memcpy(target, source, size_t size):
    """Copy `size` bytes on the default stream, and wait. A side is an address or bytes-like."""
    cdef Memory to = Memory(target, size, PyBUF_WRITABLE)
    cdef Memory origin = Memory(source, size, 0)
    with nogil:
        check(cudaMemcpyAsync(to.start, origin.start, size, cudaMemcpyDefault, NULL))
        check(cudaStreamSynchronize(NULL))


def synchronize():
    """Wait for the work on the default stream."""
    with nogil:
        check(cudaStreamSynchronize(NULL))


@cython.internal
@cython.auto_pickle(False)
cdef class Memory:
    """One side of a copy. Holds a bytes-like object's memory in place while it lives."""

    cdef void* start
    cdef Py_buffer host

    def __cinit__(self, side, size_t size, int flags):
        if isinstance(side, Integral):  # NumPy's integers are bytes-like too
            self.start = <void*><uintptr_t>side
            return
        PyObject_GetBuffer(side, &self.host, PyBUF_C_CONTIGUOUS | flags)
        self.start = self.host.buf
        if <size_t>self.host.len < size:
            raise ValueError(
                f"cannot copy {size} bytes: the {type(side).__name__} has {self.host.len}"
            )

    def __dealloc__(self):
        PyBuffer_Release(&self.host)
