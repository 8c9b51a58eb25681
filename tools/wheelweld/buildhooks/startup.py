"""What each Python process of a build does first."""

import os
import re
from functools import cache

from . import settings

# How pip, build and uv call a backend's hooks.
_CALLS_A_HOOK = re.compile(rb"_in_process\.py|backend\.(get_requires_for_)?build_")


@cache  # pip's build environments read a .pth file twice
def attach() -> None:
    if settings.VARIABLE not in os.environ:
        return
    from . import cuda_releases, locks, packing, subprocess_hooks

    if settings.current().observe and not settings.current().is_observed and _is_backend():
        start_observer()
    locks.mark_busy()
    subprocess_hooks.attach()
    if settings.current().is_dev:
        packing.before_each_member(packing.compress_for_dev)
    if not settings.current().is_observed:
        cuda_releases.attach()
    elif settings.current().cache and settings.current().patch_cython_and_setuptools:
        from . import library_hooks, setuptools_hooks, stat_hooks
        from .cython import step as cython_step

        cython_step.attach()
        if settings.current().copy:  # only there is a wheel patched
            library_hooks.attach()
        setuptools_hooks.attach()
        stat_hooks.attach()


def start_observer() -> None:
    from . import journal
    from .observer import client

    unobserved = settings.current()
    try:
        client.start()
        settings.replace(unobserved._replace(is_observed=True))
        if not unobserved.is_worker:
            client.begin_run()
    except OSError as error:
        settings.replace(unobserved)
        journal.log(journal.UNOBSERVABLE, f"cannot be observed here ({error})")
        if settings.current().mirror:  # the copy lacks files, and nothing would bring them
            os._exit(1)


def _is_backend() -> bool:
    """In a container, the front end and the package's tests have the hooks too."""
    if settings.current().mirror:
        return True
    with open("/proc/self/cmdline", "rb") as stream:
        return bool(_CALLS_A_HOOK.search(stream.read()))
