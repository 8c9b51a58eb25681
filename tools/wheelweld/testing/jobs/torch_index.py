"""Where a job's torch comes from: PyTorch's own index for its build, or the user's indexes."""

import re
from contextlib import suppress
from functools import cache

from wheelweld.config.versions import Cuda
from wheelweld.cuda.torch import NoTorchError, TorchChoice
from wheelweld.environments.index_settings import index_settings, url_of
from wheelweld.environments.uv import run_uv
from wheelweld.environments.virtual import Environment

_PAGE = "https://download.pytorch.org/whl/{}/torch/"


def torch_options(requirement: str, build: str, cuda: Cuda, environment: Environment) -> list[str]:
    """Options for uv. `build` is the job's TORCH_CUDA; with none, any of the major will do."""
    choice = TorchChoice("the job", cuda, build, for_build=False)
    if not build:
        return choice.options([requirement], environment)
    if not _is_known_to_uv(build):
        with suppress(NoTorchError):
            return choice.options([requirement], environment)
    return pytorch_index(build)


def pytorch_index(build: str) -> list[str]:
    """Options that have uv take torch, and nothing else, from there."""
    if _is_known_to_uv(build):
        return [f"--torch-backend={build}"]
    theirs = index_settings().variables.get("UV_FIND_LINKS", "").split(",")
    return [f"--find-links={url_of(link)}" for link in (*filter(None, theirs), _PAGE.format(build))]


@cache
def _is_known_to_uv(build: str) -> bool:
    """Each release of uv has a fixed list."""
    text = run_uv("pip", "install", "--help", purpose="list uv's builds of torch")
    return bool(re.search(rf"\b{build}\b", text))
