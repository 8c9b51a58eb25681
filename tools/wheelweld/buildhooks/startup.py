"""What each Python process of a build does first."""

import os
from functools import cache

from . import settings


@cache  # pip's build environments read a .pth file twice
def attach() -> None:
    if settings.VARIABLE not in os.environ:
        return
    from . import cuda_releases, locks, subprocess_hooks

    locks.mark_busy()
    cuda_releases.attach()
    subprocess_hooks.attach()
    if settings.current().cache:
        _attach_cache()


def _attach_cache() -> None:
    from . import tracing

    tracing.attach()
    if settings.current().hook_libraries:
        from . import setuptools_hooks
        from .cython import step as cython_step

        cython_step.attach()
        setuptools_hooks.attach()
