"""What every builder does to a build: the hooks go in, and the build folder gets one name."""

from functools import cache
from pathlib import Path, PurePath

from wheelweld import buildhooks, memos
from wheelweld.config.project import Package

PACKAGE = "_wheelweld__hooks"  # in a build environment. A selector's name has one underscore there
HOOKS_MODULE = f"{PACKAGE}.buildhooks"


@cache
def hook_files() -> dict[str, str]:
    """The text of each file that goes into a build environment's site-packages."""
    home = Path(buildhooks.__file__).parents[1]
    sources = [Path(memos.__file__), *sorted(home.glob("buildhooks/**/*.py"))]
    return {
        f"{PACKAGE}.pth": f"import {HOOKS_MODULE}.startup; {HOOKS_MODULE}.startup.attach()\n",
        f"{PACKAGE}/__init__.py": "",
        **{f"{PACKAGE}/{f.relative_to(home).as_posix()}": f.read_text("utf-8") for f in sources},
    }


@cache
def hooks_digest() -> str:
    return memos.cache_key(hook_files())


def build_folder_variables(package: Package, folder: PurePath) -> dict[str, str]:
    """For scikit-build-core. A random name would get into each command, and into the binaries."""
    scikit_build = package.pyproject.get("tool", {}).get("scikit-build", {})
    return {} if "build-dir" in scikit_build else {"SKBUILD_BUILD_DIR": str(folder)}


def build_folder_settings(package: Package, folder: PurePath) -> dict[str, str]:
    """The same for meson-python, which takes it only as a config setting."""
    return {"build-dir": str(folder)} if "meson-python" in package.build_requires else {}
