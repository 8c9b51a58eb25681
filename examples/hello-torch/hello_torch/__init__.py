import torch

from hello_torch import _ops  # noqa: F401

square = torch.ops.hello_torch.square
