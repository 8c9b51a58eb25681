import cuda.bindings
from hello_report import report


def test_the_headers_go_with_the_bindings():
    major, minor = cuda.bindings.__version__.split(".")[:2]
    assert report() == f"built for CUDA {major}.{minor}"
