import pytest
import torch
from hello_torch import square


@pytest.mark.parametrize("device", ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def test_square(device):
    assert square(torch.arange(4.0, device=device)).tolist() == [0, 1, 4, 9]
