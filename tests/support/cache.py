"""Things that are slow to fetch or make, kept between test runs."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from platformdirs import user_cache_path
from uv import find_uv_bin

HOME = user_cache_path("wheelweld-tests", appauthor=False)
OLD_BUILD_TOOLS = Path(__file__).parents[1] / "oldest/build-tools.txt"


def kept(name, make):
    """A folder that `make(folder)` fills once, in place, so that it may hold absolute paths."""
    folder, done = HOME / name, HOME / f"{name}.done"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(HOME / f"{name}.lock"):
        if not (done.exists() and folder.exists()):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            done.touch()
    return folder


def conda_env(name, *specs, platform=None):
    """The prefix of a conda-forge environment. Skips the test if there is no micromamba."""
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba")

    def make(folder):
        folder.rmdir()
        command = ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", *specs]
        command += ["--platform", platform] if platform else []
        subprocess.run(command, check=True, env=os.environ | {"MAMBA_ROOT_PREFIX": f"{HOME}/mamba"})

    return kept(f"conda-{name}-{_digest(platform, *specs)}", make)


def download_wheel(requirement, platform=None, python=None):
    """One released wheel. `platform` is a wheel tag such as win_amd64, or a list of them."""
    tags = [platform] if isinstance(platform, str) else list(platform or ())

    def make(folder):
        command = [environment("pip"), "-m", "pip", "download", "-q", "--no-deps", "-d", folder]
        command += ["--only-binary=:all:", *(f"--platform={tag}" for tag in tags)]
        command += [f"--python-version={python}"] if python else []
        subprocess.run([*command, requirement], check=True)

    return next(kept(f"wheel-{_digest(requirement, python, *tags)}", make).glob("*.whl"))


def environment(*requirements):
    """The Python of a virtual environment with `requirements`. Tests share it: change nothing."""
    python = "Scripts/python.exe" if os.name == "nt" else "bin/python"

    def make(folder):
        uv = [find_uv_bin(), "-q", "--no-config"]
        subprocess.run([*uv, "venv", "-p", sys.executable, folder], check=True)
        if requirements:
            install = [*uv, "pip", "install", "--compile-bytecode", "-p", folder / python]
            subprocess.run([*install, *requirements], check=True)

    # The oldest tier holds setuptools and Cython back, and must not share what it installs.
    held_back = os.environ.get("UV_CONSTRAINT") == OLD_BUILD_TOOLS.as_uri()
    constraints = [OLD_BUILD_TOOLS.read_text()] if held_back else []
    return Path(kept(f"venv-{_digest(*requirements, *constraints)}", make), python)


def _digest(*parts):
    return hashlib.sha256(repr((sys.version, parts)).encode()).hexdigest()[:12]
