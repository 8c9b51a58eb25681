"""A package's copy of the build backend, and the parts of its pyproject.toml that go with it."""

import ast
import os
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelweld.config.platforms import PLATFORMS
from wheelweld.config.project import Package, Project
from wheelweld.config.settings import key_error
from wheelweld.config.tomledit import TomlEdit
from wheelweld.config.uv_project import LOCK_FILE, uv_table
from wheelweld.config.versions import Cuda, admits_python
from wheelweld.cuda.kernels import architectures_for
from wheelweld.cuda.toolkit import (
    FIRST_MAJOR_WITH_NVCC_WHEEL,
    nvcc_requirement,
    toolkit_requirement,
)
from wheelweld.scaffolding.backend import TABLE_FORMAT
from wheelweld.scaffolding.changes import Change, Outcome
from wheelweld.sources.bindings_use import follows_bindings
from wheelweld.sources.components import components_of
from wheelweld.sources.listing import declared_files, source_files

BACKEND_FILE = Path(".wheelweld/wheelweld_backend.py")

_SETTINGS = ("tool", "wheelweld")
_MAJORS = (*_SETTINGS, "majors")
_MAJORS_COMMENT = "written by `wheelweld init --refresh`, from ci/versions.yml"
_DEFAULT_BACKEND = "setuptools.build_meta:__legacy__"
# A static requirement of one of these would win over the one that matches the toolkit.
_CHOSEN_BY_MAJOR = {"cuda-bindings", "cuda-python", "cuda-toolkit"}
# A list of cache keys takes the place of these, which are uv's own.
_UV_CACHE_KEYS = [
    *({"file": name} for name in ("pyproject.toml", "setup.py", "setup.cfg")),
    {"dir": "src"},
]
_CHOOSING_THE_MAJOR = (
    *("CUDA_PATH", "CUDA_HOME", "WHEELWELD_BUILD_CUDA_MAJOR"),
    "UV_PROJECT_ENVIRONMENT",  # or an environment for each major would get the first one's build
)


def uses_backend(package: Package) -> bool:
    return bool(package.pyproject.get("build-system", {}).get("build-backend") == BACKEND_FILE.stem)


def adopt(project: Project, package: Package, *, overwrite: bool) -> list[Change]:
    """Put the build backend in front of the package's own."""
    edit = TomlEdit(package.pyproject_file)
    system = package.pyproject.get("build-system", {})
    requires = system.get("requires") or _implied_requirements(package)
    dropped = [line for line in requires if _name(line) in _CHOSEN_BY_MAJOR]
    requires = [line for line in requires if line not in dropped]
    if _admits_python_without_tomllib(package) and "tomli" not in map(_name, requires):
        requires.append("tomli; python_version < '3.11'")
    edit.set(("build-system", "requires"), requires)
    edit.set(("build-system", "build-backend"), BACKEND_FILE.stem)
    edit.set(("build-system", "backend-path"), _backend_path(package))
    _set_cache_keys(edit, project, package)
    edit.set((*_SETTINGS, "build-backend"), system.get("build-backend", _DEFAULT_BACKEND))
    # A sibling stays a build requirement, which plain pip then resolves beside the toolkit's.
    if moved := [line for line in dropped if _name(line) in package.siblings]:
        listed = package.settings.of_every_variant.build_requires
        edit.set((*_SETTINGS, "build-requires"), [*listed, *moved])
    _set_majors(edit, project, package)
    outcome = Outcome.EDITED if package.pyproject_file.exists() else Outcome.CREATED
    note = f"the build backend now chooses {', '.join(dropped)} for the build" if dropped else ""
    return [Change(edit.path, outcome, edit.text(), note), _copy(package, overwrite)]


def refresh(project: Project, package: Package, *, overwrite: bool) -> list[Change]:
    """Bring the generated parts of a package that uses the build backend up to date."""
    if package.settings.build_backend in (None, BACKEND_FILE.stem):
        cause = f"{BACKEND_FILE.stem} has no backend to wrap"
        fix = 'name it in [tool.wheelweld], as in build-backend = "setuptools.build_meta"'
        raise key_error(package.pyproject_file, "build-backend", cause, fix)
    edit = TomlEdit(package.pyproject_file)
    edit.set(("build-system", "backend-path"), _backend_path(package))
    _set_majors(edit, project, package)
    _set_cache_keys(edit, project, package)
    if not edit.changed:
        pyproject = Change(edit.path, Outcome.UNCHANGED)
    elif overwrite:
        pyproject = Change(edit.path, Outcome.EDITED, edit.text())
    else:
        pyproject = Change(edit.path, Outcome.STALE, note=f"differs in {', '.join(edit.changed)}")
    return [pyproject, _copy(package, overwrite)]


def _majors_table(project: Project, package: Package) -> dict[str, Any]:
    components = components_of(package, project.siblings_of(package))
    bindings = _bindings_key(project, package)
    has_floor = bindings.get("bindings", True)
    return {"format": TABLE_FORMAT} | {
        str(cuda.major): {
            "version": cuda.minor_release,
            **bindings,
            # Unless one is stated, the floor follows the toolkit that the build then finds.
            **({"bindings-floor": cuda.floor} if cuda.floor and has_floor else {}),
            "toolkit": toolkit_requirement(cuda, components),
            **(_for_kernels(cuda, project) if "nvcc" in components else {}),
        }
        for cuda in package.majors_among(project.versions.cuda)
    }


def _bindings_key(project: Project, package: Package) -> dict[str, bool]:
    """False for no bindings. True where only a build requirement, which init drops, names them."""
    if package.is_the_bindings:  # which must not require itself
        return {"bindings": False}
    sources = {p: declared_files(p) for p in project.with_siblings([package])}
    if follows_bindings(package, sources, to_build=False):
        return {}
    return {"bindings": follows_bindings(package, sources)}


def _for_kernels(cuda: Cuda, project: Project) -> dict[str, str]:
    listed = architectures_for(cuda, cuda.toolkit, PLATFORMS["linux-64"], project.versions.file)
    nvcc = {"nvcc": nvcc_requirement(cuda)} if cuda.major >= FIRST_MAJOR_WITH_NVCC_WHEEL else {}
    return nvcc | {"architectures": ";".join(one.for_cmake for one in listed)}


def _set_majors(edit: TomlEdit, project: Project, package: Package) -> None:
    written: Mapping[str, Any] = package.settings.majors
    if isinstance(found := written.get("format"), int) and found > TABLE_FORMAT:
        cause = f"a newer wheelweld wrote [tool.wheelweld.majors], in format {found}"
        raise key_error(edit.path, "format", cause, "upgrade wheelweld")
    table = _majors_table(project, package)
    edit.add_table(_MAJORS, _MAJORS_COMMENT)
    for key in sorted(written.keys() - table.keys()):
        edit.remove((*_MAJORS, key))
    for key, value in table.items():
        edit.set((*_MAJORS, key), value)


def _set_cache_keys(edit: TomlEdit, project: Project, package: Package) -> None:
    """Or uv would keep the build that it made for another major."""
    uv, own = package.uv, uv_table(package.pyproject)
    if uv and uv.settings and not (own or uv.is_workspace):
        return  # a [tool.uv] here would hide those settings from a uv that runs in this folder
    roots = [uv.root] if uv and uv.is_workspace else [package.path, project.root]
    locks = (Path(os.path.relpath(root / LOCK_FILE, package.path)) for root in dict.fromkeys(roots))
    wanted = [{"file": lock.as_posix()} for lock in locks]
    wanted += [{"env": name} for name in _CHOOSING_THE_MAJOR]
    keys = own.get("cache-keys", _UV_CACHE_KEYS)
    if not isinstance(keys, list):
        raise key_error(package.pyproject_file, "cache-keys", "cache-keys must be a list")
    if missing := [key for key in wanted if key not in keys]:
        edit.set(("tool", "uv", "cache-keys"), [*keys, *missing])


def _copy(package: Package, overwrite: bool) -> Change:
    path = package.path / BACKEND_FILE
    text = resources.files(__package__).joinpath("backend.py").read_text(encoding="utf-8")
    if not path.is_file():
        return Change(path, Outcome.CREATED, text)
    if _same_program(path.read_bytes(), text):
        return Change(path, Outcome.UNCHANGED)
    if overwrite:
        return Change(path, Outcome.REPLACED, text)
    return Change(path, Outcome.STALE, note="is not this wheelweld's build backend")


def _same_program(copy: bytes, original: str) -> bool:
    """A repository's formatter, licence header or line endings do not make a copy stale."""
    try:
        return ast.dump(ast.parse(copy)) == ast.dump(ast.parse(original))
    except (SyntaxError, ValueError):
        return False


def _backend_path(package: Package) -> list[str]:
    # Not ".": folders such as cuda/ and cmake/ would then hide the modules of those names.
    folders = package.pyproject.get("build-system", {}).get("backend-path", [])
    if not isinstance(folders, list):
        raise key_error(package.pyproject_file, "backend-path", "backend-path must be a list")
    return folders if BACKEND_FILE.parent.name in folders else [*folders, BACKEND_FILE.parent.name]


def _implied_requirements(package: Package) -> list[str]:
    cython = any(file.suffix == ".pyx" for file in source_files(package.path))
    return ["setuptools", "Cython"] if cython else ["setuptools"]


def _admits_python_without_tomllib(package: Package) -> bool:
    return bool(package.requires_python) and admits_python(package.requires_python, "3.10")


def _name(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)
