import numpy as np
import pytest
from weldgpu import core, kernels

# Empty, less than a warp, not a whole block, and more than one pass of the largest grid.
SIZES = [0, 1, 257, 1_000_003]


class OnGpu:
    """A copy of a float32 array in device memory."""

    def __init__(self, array):
        self.shape, self.buffer = array.shape, core.Buffer(array.nbytes + 4)
        self.buffer.copy_from(np.append(array, np.float32(-1)))
        self.__cuda_array_interface__ = self.buffer.__cuda_array_interface__ | {
            "shape": array.shape,
            "typestr": "<f4",
        }

    def read(self):
        values = np.empty(self.buffer.size // 4, np.float32)
        self.buffer.copy_to(values)
        assert values[-1] == -1, "a kernel wrote past the end"
        return values[:-1].reshape(self.shape)


def random(size, seed=0):
    return np.random.default_rng(seed).random(size, np.float32)


def test_the_kernels_are_of_the_same_major_as_the_views():
    assert kernels.BUILD_CUDA_VERSION // 1000 == core.BUILD_CUDA_VERSION // 1000


@pytest.mark.parametrize(
    ("tensor", "error", "message"),
    [
        (np.zeros(4), TypeError, "x is float64, not float32"),
        (np.zeros((4, 4), np.float32).T, ValueError, "x is not contiguous"),
        (np.zeros((4, 1, 4), np.float32), ValueError, "x is not on a GPU"),
    ],
)
def test_a_tensor_that_the_kernels_would_misread_is_refused(tensor, error, message):
    with pytest.raises(error, match=message):
        kernels.total(tensor)


@pytest.mark.gpu
@pytest.mark.parametrize("size", SIZES)
def test_fill(size):
    out = OnGpu(random(size))
    kernels.fill(out, 2.5)
    np.testing.assert_array_equal(out.read(), np.full(size, 2.5, np.float32))


@pytest.mark.gpu
@pytest.mark.parametrize("size", [*SIZES, (30, 7)])
def test_axpy(size):
    x, y = random(size), random(size, seed=1)
    result = OnGpu(y)
    kernels.axpy(3, OnGpu(x), result)
    np.testing.assert_allclose(result.read(), y + 3 * x, rtol=1e-6)


@pytest.mark.gpu
@pytest.mark.parametrize("size", SIZES)
def test_total(size):
    x = random(size)
    assert kernels.total(OnGpu(x)) == pytest.approx(x.sum(dtype=np.float64), rel=1e-12)


@pytest.mark.gpu
def test_the_kernels_of_one_stream_run_in_order():
    stream, x, y = core.Stream(), OnGpu(random(1000)), OnGpu(random(1000))
    kernels.fill(x, 2, stream)
    kernels.fill(y, 1, stream)
    kernels.axpy(3, x, y, stream)
    assert kernels.total(y, stream) == 7000


@pytest.mark.gpu
def test_axpy_refuses_different_shapes():
    with pytest.raises(ValueError, match=r"x is \(3,\) on device 0, and y is \(4,\)"):
        kernels.axpy(1, OnGpu(random(3)), OnGpu(random(4)))


@pytest.mark.gpu
@pytest.mark.torch
def test_torch_tensors_on_a_stream_of_torch():
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of PyTorch")
    x, y = torch.arange(100.0, device="cuda"), torch.ones(100, device="cuda")
    stream = torch.cuda.Stream()
    kernels.axpy(2, x, y, stream)
    assert kernels.total(y, stream) == 100 + 2 * 4950
