import shutil

import hello_kernels
import pytest


def test_text_is_refused():
    with pytest.raises(TypeError):
        hello_kernels.square("three")


@pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs a GPU")
def test_square():
    assert hello_kernels.square(3) == 9
