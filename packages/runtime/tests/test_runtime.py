import ctypes
import importlib
import os
import pickle
import subprocess
import sys
from importlib.metadata import files

import pytest
from cuda import bindings
from cuda.bindings import driver
from weldgpu import libs, runtime

SWITCH = "CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM"
MAJOR = int(bindings.__version__.partition(".")[0])


def python(code, **variables):
    """The last line that `code` prints in a new interpreter, or that of its traceback."""
    environment = {name: value for name, value in os.environ.items() if name != SWITCH} | variables
    child = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=120
    )
    return (child.stderr if child.returncode else child.stdout).splitlines()[-1]


def has_driver():
    try:
        driver.cuDriverGetVersion()
    except RuntimeError:
        return False
    return True


def test_the_built_in_runtime_is_of_the_installed_bindings_major():
    assert runtime.runtime_version() // 1000 == MAJOR


def test_no_shared_runtime_is_loaded_or_bundled():
    code = (
        "from weldgpu import runtime; from weldgpu.libs import _process; runtime.runtime_version();"
        "print([file for file in _process.loaded_files() if 'cudart' in file.name])"
    )
    assert python(code) == "[]"
    assert not [file for file in files("weldgpu-runtime") if "cudart" in file.name]


@pytest.mark.parametrize("name", ["_legacy", "_per_thread"])
def test_no_symbol_of_the_runtime_is_exported(name):
    module = ctypes.CDLL(importlib.import_module(f"weldgpu.runtime.{name}").__file__)
    assert hasattr(module, f"PyInit_{name}")
    for symbol in ("cudaRuntimeGetVersion", "cudaMalloc", "__cudaRegisterFatBinary"):
        assert not hasattr(module, symbol)


def test_the_shared_runtime_is_of_the_same_major_or_is_reported_missing():
    try:
        libs.find("cudart", MAJOR)
    except libs.LibraryNotFoundError:
        with pytest.raises(libs.LibraryNotFoundError, match=rf"\[cudart\]=={MAJOR}"):
            runtime.shared_runtime_version()
        return
    if sys.platform == "win32" and MAJOR >= 13 and not has_driver():
        with pytest.raises(runtime.CudaError, match="cudaErrorInsufficientDriver"):
            runtime.shared_runtime_version()
    else:
        assert runtime.shared_runtime_version() // 1000 == MAJOR


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "False ['_legacy']"),
        ({SWITCH: ""}, "False ['_legacy']"),
        ({SWITCH: "0"}, "False ['_legacy']"),
        ({SWITCH: "1"}, "True ['_per_thread']"),
        ({SWITCH: "yes"}, f"ImportError: {SWITCH} must be 0 or 1, not 'yes'"),
    ],
)
def test_the_variable_chooses_one_module(variables, expected):
    code = (
        "import sys; from weldgpu import runtime; print(runtime.PER_THREAD_DEFAULT_STREAM, "
        "[m for m in ('_legacy', '_per_thread') if f'weldgpu.runtime.{m}' in sys.modules])"
    )
    assert python(code, **variables) == expected


def test_with_no_driver_a_call_says_what_is_missing():
    if has_driver():
        pytest.skip("needs a machine with no NVIDIA driver")
    with pytest.raises(runtime.CudaError, match="no NVIDIA driver was found") as caught:
        runtime.device_count()
    assert pickle.loads(pickle.dumps(caught.value)).name == "cudaErrorInsufficientDriver"


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((bytearray(3), b"abcd", 4), ValueError, "cannot copy 4 bytes: the bytearray has 3"),
        ((bytearray(4), b"abc", 4), ValueError, "cannot copy 4 bytes: the bytes has 3"),
        ((b"abcd", b"abcd", 4), BufferError, "not writable"),
        ((bytearray(4), "abcd", 4), TypeError, "bytes-like"),
        ((bytearray(4), b"abcd", -1), OverflowError, "negative"),
    ],
)
def test_a_copy_stays_inside_its_objects(arguments, error, message):
    with pytest.raises(error, match=message):
        runtime.memcpy(*arguments)


@pytest.mark.gpu
def test_device_count():
    assert runtime.device_count() == driver.cuDeviceGetCount()[1]
    code = "from weldgpu import runtime; print(runtime.device_count())"
    assert python(code, CUDA_VISIBLE_DEVICES="-1") == "0"


@pytest.mark.gpu
def test_allocate_set_copy_and_free():
    first, second = runtime.malloc(8), runtime.malloc(8)
    runtime.memcpy(first, b"abcdefgh", 8)
    runtime.memset(first + 2, ord("-"), 3)
    runtime.synchronize()
    runtime.memcpy(second, first, 8)
    runtime.memcpy(received := bytearray(8), second, 8)
    runtime.free(first)
    runtime.free(second)
    assert received == b"ab---fgh"


@pytest.mark.gpu
def test_an_error_has_the_runtimes_name_and_does_not_linger():
    with pytest.raises(runtime.CudaError, match="out of memory") as caught:
        runtime.malloc(1 << 46)
    assert caught.value.name == "cudaErrorMemoryAllocation"
    runtime.synchronize()


# Holds an ordinary stream still, and asks whether work on the default stream gets past it.
PAST_A_HELD_STREAM = """
import ctypes, threading
from cuda.bindings import driver
from weldgpu import runtime

def work():
    runtime.memset(memory, 0, 4)
    runtime.synchronize()

memory = runtime.malloc(4)
work()
_, held = driver.cuStreamCreate(0)
_, address = driver.cuMemHostAlloc(4, driver.CU_MEMHOSTALLOC_DEVICEMAP)
flag = ctypes.c_uint32.from_address(int(address))
flag.value = 0
assert not driver.cuStreamWaitValue32(held, address, 1, 0)[0]
thread = threading.Thread(target=work)
thread.start()
thread.join(timeout={patience})
print("waits" if thread.is_alive() else "passes")
flag.value = 1
"""


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("value", "patience", "expected"), [("0", 2, "waits"), ("1", 60, "passes")]
)
def test_only_the_legacy_default_stream_waits_for_other_streams(value, patience, expected):
    assert python(PAST_A_HELD_STREAM.format(patience=patience), **{SWITCH: value}) == expected
