"""Giving a back end's build folder one name. A random one would be in every step's command."""

from pathlib import PurePath

from wheelweld.config.project import Package


def build_folder_variables(package: Package, folder: PurePath) -> dict[str, str]:
    scikit_build = package.pyproject.get("tool", {}).get("scikit-build", {})
    return {} if "build-dir" in scikit_build else {"SKBUILD_BUILD_DIR": str(folder)}


def build_folder_settings(package: Package, folder: PurePath) -> dict[str, str]:
    """Meson's back end takes it only as a config setting."""
    return {"build-dir": str(folder)} if "meson-python" in package.build_requires else {}
