#include "kernels.h"

#include <cub/warp/warp_reduce.cuh>

namespace {

constexpr int WARP = 32, THREADS = 256, MOST_BLOCKS = 1024;

__device__ std::size_t first() { return blockIdx.x * std::size_t{THREADS} + threadIdx.x; }
__device__ std::size_t step() { return gridDim.x * std::size_t{THREADS}; }

__global__ void fill_kernel(std::size_t count, float *out, float value) {
    for (auto i = first(); i < count; i += step()) out[i] = value;
}

__global__ void axpy_kernel(std::size_t count, float a, const float *x, float *y) {
    for (auto i = first(); i < count; i += step()) y[i] += a * x[i];
}

__global__ void total_kernel(std::size_t count, const float *x, double *result) {
    using Reduce = cub::WarpReduce<double>;
    __shared__ Reduce::TempStorage storage[THREADS / WARP];
    double sum = 0;
    for (auto i = first(); i < count; i += step()) sum += x[i];
    sum = Reduce(storage[threadIdx.x / WARP]).Sum(sum);
    if (threadIdx.x % WARP == 0) atomicAdd(result, sum);
}

template <typename... Arguments>
cudaError_t launch(void (*kernel)(std::size_t, Arguments...), Queue queue, std::size_t count,
                   Arguments... arguments) {
    const auto needed = count / THREADS + 1;
    const auto blocks = static_cast<unsigned>(needed < MOST_BLOCKS ? needed : MOST_BLOCKS);
    kernel<<<blocks, THREADS, 0, static_cast<cudaStream_t>(queue.stream)>>>(count, arguments...);
    return cudaGetLastError();
}

// Runs `work` on the queue's device, and leaves the thread on the device that it was on.
template <typename Work>
const char *on_device(Queue queue, Work work) {
    int before = queue.device;
    cudaError_t error = cudaGetDevice(&before);
    if (!error) error = cudaSetDevice(queue.device);
    if (!error) error = work();
    if (before != queue.device) cudaSetDevice(before);
    if (!error) return nullptr;
    cudaGetLastError();  // or the next launch would report it again
    const char *name = cudaGetErrorName(error);  // on Windows there is none without a driver
    return name ? name : "cudaErrorInsufficientDriver";
}

}  // namespace

const char *fill(Queue queue, std::size_t count, float *out, float value) {
    return on_device(queue, [=] { return launch(fill_kernel, queue, count, out, value); });
}

const char *axpy(Queue queue, std::size_t count, float a, const float *x, float *y) {
    return on_device(queue, [=] { return launch(axpy_kernel, queue, count, a, x, y); });
}

const char *total(Queue queue, std::size_t count, const float *x, double *result) {
    return on_device(queue, [=] {
        const auto stream = static_cast<cudaStream_t>(queue.stream);
        double *sum = nullptr;
        cudaError_t error = cudaMalloc(&sum, sizeof *sum);
        if (!error) error = cudaMemsetAsync(sum, 0, sizeof *sum, stream);
        if (!error) error = launch(total_kernel, queue, count, x, sum);
        if (!error) error = cudaMemcpyAsync(result, sum, sizeof *sum, cudaMemcpyDefault, stream);
        if (!error) error = cudaStreamSynchronize(stream);
        cudaFree(sum);
        return error;
    });
}

int toolkit_version() { return CUDART_VERSION; }
