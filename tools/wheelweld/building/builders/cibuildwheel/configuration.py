"""The inputs and options of one build through cibuildwheel: one source, variant and target.

The package's own options all apply. Ours are added to them with CIBW_INHERIT, or are defaults.
"""

import os
import re
import shlex
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path, PurePath
from typing import Any

import tomlkit

from wheelweld.buildhooks.settings import JOB_VARIABLES
from wheelweld.building import archives, repair
from wheelweld.building.binary_guards import may_ship_native_code
from wheelweld.building.builders.cibuildwheel import platform_backend
from wheelweld.building.builders.cibuildwheel.container_hooks import IN_CONTAINER, ContainerHooks
from wheelweld.building.builders.cibuildwheel.index import hand_in_index, pip_configuration
from wheelweld.building.builders.cibuildwheel.wheelhouse import Wheelhouse
from wheelweld.building.hook_setup import build_folder_settings, build_folder_variables
from wheelweld.building.native_flags import asking_for_native
from wheelweld.building.sibling_names import as_built
from wheelweld.config.project import Package
from wheelweld.config.settings import VariantSettings, read_pyproject
from wheelweld.config.targets import Target
from wheelweld.config.text import read_text
from wheelweld.cuda import libraries as provided
from wheelweld.cuda.add_ons import join_add_ons
from wheelweld.cuda.kernels import Kernels
from wheelweld.cuda.local import TOOLKIT_VARIABLES
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.cuda.variables import WILL_BE_MERGED, toolkit_variables
from wheelweld.environments.containers import ENGINES, find_engine
from wheelweld.environments.index_settings import index_settings
from wheelweld.environments.installed import Installed
from wheelweld.errors import WheelweldError
from wheelweld.files import link_or_copy

_IN_TRANSIT = ".wheelweld-inputs"  # in the project, on the way to IN_CONTAINER
_WRAPPER, _WRAPPER_FOLDER = "wheelweld_platform_backend", ".wheelweld-backend"
_CONFIG_FILES = ("cibuildwheel.toml", ".cibuildwheel.toml", "pyproject.toml")
_SELECTION = ("build", "skip", "archs", "enable")  # which ci/versions.yml decides instead
_SYSTEMS = ("linux", "windows")
_NAME_THE_COMPILER = "echo wheelweld-compiler: $(${CXX:-c++} --version 2>/dev/null | head -n 1)"
_DEFAULT_VARIABLES = archives.REPRODUCIBLE | {
    "CYTHON_FORCE_REGEN": "1",  # a .cpp in the sdist may be of any major
    "CPPFLAGS": "-g0",  # follows Python's own flags, where CFLAGS would replace them
}
# Not PIP_BUILD_CONSTRAINT: with it, pip refuses every `--no-build-isolation`, in before-build too.
_CONSTRAINT_VARIABLES = ("PIP_CONSTRAINT", "UV_CONSTRAINT", "UV_BUILD_CONSTRAINT")
_GLIBCS_OF_UV = {17, 28, *range(31, 41)}  # the minors that it can resolve for
_NO_ISOLATION = re.compile(r"(?<![\w-])(--no-(build-)?isolation|-n)\b")


@dataclass(frozen=True)
class Inputs:
    """`source` is a copy of the package, and is edited. `hooks` is None with no container."""

    source: Path
    package: Package
    target: Target
    toolkit: Toolkit
    wheelhouse: Wheelhouse
    siblings: Sequence[Path]
    hooks: ContainerHooks | None = None
    settings: VariantSettings = field(default_factory=VariantSettings)
    kernels: Kernels | None = None
    retag: bool = False  # for a backend that calls a wheel with binaries `none-any`
    engine: str | None = None
    checkout: Path | None = None  # the copy that `source` lies in, if that is no unpacked sdist
    built_names: Mapping[str, str] = field(default_factory=dict)  # as in `BuildRequest`
    add_ons: Sequence[Installed] = ()
    not_bundled: Sequence[Path] = ()  # the wheels, beside the siblings, that its users get too
    jobs: int | None = None  # as `BuildRequest.own_jobs`

    @property
    def project(self) -> Path:
        """What cibuildwheel copies into the container."""
        return self.checkout or self.source

    @property
    def in_container(self) -> bool:
        return self.target.platform.os == "linux"


def prepare(inputs: Inputs, stage: Path) -> tuple[Path, dict[str, str]]:
    """Lay out the inputs. Returns the configuration file and the environment for cibuildwheel."""
    folder = inputs.project / _IN_TRANSIT if inputs.in_container else stage / "inputs"
    seen_at = IN_CONTAINER if inputs.in_container else folder
    _hand_in(inputs, folder, seen_at)
    config_file = stage / "cibuildwheel.toml"
    own_options = _own_options(inputs.package.path)
    options = _default_options(inputs, seen_at) | _without_selection(own_options)
    config_file.write_text(tomlkit.dumps({"tool": {"cibuildwheel": options}}), encoding="utf-8")
    variables, system = _variables(inputs, seen_at), inputs.target.platform.os
    if inputs.in_container:
        theirs, ours = _values_of("environment", own_options), hand_in_index(folder, seen_at)
        for_pip = [f"{name}={value}" for name, value in ours.items() if name not in theirs]
        _extend(variables, "environment-linux", "append", for_pip)
    _extend(variables, f"config-settings-{system}", "append", _config_settings(inputs, own_options))
    _extend(variables, f"before-all-{system}", "prepend", _before_all(inputs))
    _extend(variables, f"before-build-{system}", "append", _before_build(inputs, own_options))
    return config_file, variables


def _hand_in(inputs: Inputs, folder: Path, seen_at: PurePath) -> None:
    shutil.copytree(inputs.toolkit.root, folder / "cuda", symlinks=True, copy_function=link_or_copy)
    join_add_ons(inputs.add_ons, folder / "add-ons", windows=not inputs.in_container)
    (folder / "wheels").mkdir()
    pins = {}
    for name, wheel in inputs.wheelhouse.wheels.items():
        link_or_copy(wheel, folder / "wheels" / wheel.name)
        pins[name] = f"{name} @ {(seen_at / 'wheels' / wheel.name).as_uri()}"
    if inputs.hooks:
        pins["hooks"] = inputs.hooks.hand_in(folder)
    # With a file for each requirement, the front end has no need of an index.
    pyproject = inputs.source / "pyproject.toml"
    document: Any = tomlkit.parse(read_text(pyproject) if pyproject.exists() else "")
    requires = [*build_requirements(inputs.source), *inputs.settings.build_requires]
    requires = [*as_built(requires, inputs.built_names), *pins.values()]
    document.setdefault("build-system", {})["requires"] = requires
    if inputs.retag:
        _wrap_backend(inputs.source, document["build-system"])
    pyproject.write_text(tomlkit.dumps(document), encoding="utf-8")
    # These hold for whatever the backend adds later, and for the package's test-command.
    fixed = [
        pin
        for name, pin in pins.items()
        if name == "cuda-bindings" or inputs.wheelhouse.wheels.get(name) in inputs.siblings
    ]
    (folder / "requirements.txt").write_text("\n".join([*pins.values(), ""]), encoding="utf-8")
    fixed += index_settings().version_limits()
    (folder / "constraints.txt").write_text("\n".join([*fixed, ""]), encoding="utf-8")


def _wrap_backend(source: Path, build_system: Any) -> None:
    folder = source / _WRAPPER_FOLDER
    folder.mkdir(exist_ok=True)
    shutil.copyfile(platform_backend.__file__, folder / f"{_WRAPPER}.py")
    own = build_system.get("build-backend", "setuptools.build_meta:__legacy__")  # PEP 517's default
    (folder / platform_backend.WRAPPED_FILE).write_text(own, encoding="utf-8")
    build_system["build-backend"] = _WRAPPER
    build_system["backend-path"] = [*build_system.get("backend-path", []), _WRAPPER_FOLDER]


def build_requirements(source: Path) -> list[str]:
    build_system = read_pyproject(source / "pyproject.toml").get("build-system", {})
    return list(build_system.get("requires", ["setuptools>=40.8.0"]))  # PEP 518's default


def has_own_options(package: Package) -> bool:
    """Whether the package, or a CIBW_ variable, says anything to cibuildwheel."""
    has_variables = any(name.startswith("CIBW_") and text for name, text in os.environ.items())
    return has_variables or bool(_own_options(package.path))


def engine_for(package: Package) -> str:
    """The one that the package or a CIBW_ variable names, or else the one that is installed."""
    given = _values_of("container-engine", _own_options(package.path))
    return find_engine([name for name in ENGINES if re.search(rf"\b{name}\b", given)] or ENGINES)


def as_in_image(target: Target, package: Package) -> Target:
    """With the glibc of a named manylinux image, which says what wheels the image's pip takes."""
    machine = target.platform.machine
    given = _values_of(f"manylinux-{machine}-image", _own_options(package.path))
    glibcs = {int(minor or 17) for minor in re.findall(r"manylinux(?:_2_(\d+)|2014)", given)}
    if len(glibcs) != 1 or not glibcs <= _GLIBCS_OF_UV:
        return target
    platform = replace(target.platform, uv_target=f"{machine}-manylinux_2_{glibcs.pop()}")
    return replace(target, platform=platform)


def options_asking_for_native(package: Package, target: Target) -> list[str]:
    """The variables and config settings with -march=native that it gives cibuildwheel."""
    options, system = _own_options(package.path), target.platform.os
    tables = [options, options.get(system, {})]
    for table in options.get("overrides", []):
        select = table.get("select", [])
        patterns = select.split() if isinstance(select, str) else select
        # cibuildwheel also expands braces, which here stand for anything.
        if any(fnmatch(target.identifier, re.sub(r"\{.*?\}", "*", one)) for one in patterns):
            tables.append(table)

    def assigned(option: str) -> dict[str, list[str]]:
        given = [table.get(option) for table in tables]
        given += (os.environ.get(_variable(name)) for name in (option, f"{option}-{system}"))
        values: dict[str, list[str]] = defaultdict(list)
        for one in filter(None, given):
            for name, value in _assignments(one) if isinstance(one, str) else one.items():
                values[name] += map(str, value if isinstance(value, list) else [value])
        return values

    return asking_for_native(assigned("environment"), assigned("config-settings"))


def _assignments(text: str) -> list[tuple[str, str]]:
    """As in `A=1 B="2 3"`."""
    return re.findall(r"""([\w.-]+)=((?:"[^"]*"|'[^']*'|\S)*)""", text)


def _default_options(inputs: Inputs, seen_at: PurePath) -> dict[str, Any]:
    # A random folder for the requirements would get into `__FILE__` and the debug information.
    options: dict[str, Any] = {
        "build-frontend": {"name": "build", "args": [f"--env-dir={seen_at / 'env'}"]}
    }
    if inputs.engine:
        options["container-engine"] = inputs.engine
    beside = [*inputs.siblings, *inputs.not_bundled]
    if inputs.in_container:
        arguments = repair.auditwheel_arguments(
            provided.libraries_in(beside), allow_native=may_ship_native_code(inputs.package)
        )
        command = f"auditwheel {shlex.join(arguments)} -w {{dest_dir}} {{wheel}}"
    else:
        siblings = [f'"%_WHEELWELD_INPUTS%\\wheels\\{wheel.name}"' for wheel in beside]
        module = f'"%_WHEELWELD_PYTHON%" -P -m {repair.__name__} "{{wheel}}" "{{dest_dir}}"'
        command = " ".join([module, *siblings])
    return options | {"repair-wheel-command": command}


def _own_options(checkout: Path) -> dict[str, Any]:
    file = next((checkout / name for name in _CONFIG_FILES if (checkout / name).exists()), None)
    options = read_pyproject(file).get("tool", {}).get("cibuildwheel", {}) if file else {}
    if not isinstance(options, dict):
        raise WheelweldError("'tool.cibuildwheel' must be a table", file=file)
    return options


def _without_selection(options: Mapping[str, Any]) -> dict[str, Any]:
    """cibuildwheel would still parse them, and refuse a value that only an older release took."""
    return {
        name: _without_selection(value) if name in _SYSTEMS and isinstance(value, dict) else value
        for name, value in options.items()
        if name not in _SELECTION
    }


def _variables(inputs: Inputs, seen_at: PurePath) -> dict[str, str]:
    """The toolkit's variables come before the package's `environment`, so that it can use them,
    and again after it, so that it cannot point the build at another toolkit.
    """
    separator = ":" if inputs.in_container else ";"
    ours = toolkit_variables(
        inputs.toolkit,
        windows=not inputs.in_container,
        seen_at=seen_at / "cuda",
        add_ons=seen_at / "add-ons" if inputs.add_ons else None,
    )
    searched = {name: separator.join(folders) for name, folders in ours.search_paths.items()}
    if hooks := inputs.hooks:
        searched["PATH"] = separator.join(filter(None, [str(hooks.shims), searched.get("PATH")]))
    # Values travel in variables of their own, so that none is ever parsed as shell text.
    jobs = dict.fromkeys(JOB_VARIABLES, str(inputs.jobs)) if inputs.jobs else {}
    settled = {*TOOLKIT_VARIABLES, *jobs}
    own = {k: v for k, v in inputs.settings.environment.items() if k not in settled}
    # On Windows, cibuildwheel sees every name in upper case.
    carried: Callable[[str], str] = str if inputs.in_container else str.upper
    passed = {f"_WHEELWELD_OWN_{carried(name)}": value for name, value in own.items()}
    passed |= {f"_WHEELWELD_{carried(k)}": value for k, value in (ours.values | searched).items()}
    after = [f'{name}="$_WHEELWELD_OWN_{carried(name)}"' for name in own]
    after += [f'{name}="$_WHEELWELD_{carried(name)}"' for name in ours.values]
    after += [f'{name}="$_WHEELWELD_{name}{separator}${name}"' for name in searched]
    after += [f'{name}="$_WHEELWELD_CONSTRAINTS ${name}"' for name in _CONSTRAINT_VARIABLES]
    searched.pop("PATH", None)  # it would replace the container's, and cibuildwheel's own
    passed |= ours.values | searched | WILL_BE_MERGED
    passed["_WHEELWELD_CONSTRAINTS"] = (seen_at / "constraints.txt").as_uri()
    passed |= _DEFAULT_VARIABLES | jobs | (inputs.kernels.defaults() if inputs.kernels else {})
    if inputs.in_container:
        passed["_WHEELWELD_PIP_CONF"] = pip_configuration()
    if hooks:
        passed |= hooks.variables() | build_folder_variables(inputs.package, seen_at / "build")

    variables = dict(os.environ) | passed
    variables.pop(_variable("enable"), None)
    variables.pop("GITHUB_STEP_SUMMARY", None)  # it would list wheels that are never published
    variables["CIBW_LOG_FOLD_MODE"] = "disabled"  # so that it words its errors alike in any CI
    _extend(variables, f"environment-{inputs.target.platform.os}", "append", after)
    if inputs.in_container:
        _extend(variables, "environment-pass-linux", "append", list(passed))
    else:
        variables |= {"_WHEELWELD_PYTHON": sys.executable, "_WHEELWELD_INPUTS": str(seen_at)}
        for name in searched.keys() & os.environ.keys():
            variables[name] += separator + os.environ[name]
        for name in ("_CL_", "_LINK_"):  # or MSVC writes the time into each binary
            variables[name] = f"{variables.get(name, '')} /Brepro".strip()
    return variables


def _config_settings(inputs: Inputs, own_options: Mapping[str, Any]) -> list[str]:
    settings = dict(inputs.settings.config_settings)
    if inputs.hooks:
        theirs = _values_of("config-settings", own_options)
        ours = build_folder_settings(inputs.package, IN_CONTAINER / "build")
        settings = {name: value for name, value in ours.items() if name not in theirs} | settings
    return [
        shlex.quote(f"{name}={value}")
        for name, values in settings.items()
        for value in ([values] if isinstance(values, str) else values)
    ]


def _before_all(inputs: Inputs) -> list[str]:
    commands = []
    if inputs.in_container:
        commands.append(f"mv {_IN_TRANSIT} {IN_CONTAINER}")
        commands.append(f'printf %s "$_WHEELWELD_PIP_CONF" > {IN_CONTAINER / "pip.conf"}')
    if inputs.hooks:
        commands.append(inputs.hooks.before_all)
    return commands


def _before_build(inputs: Inputs, own_options: Mapping[str, Any]) -> list[str]:
    commands = [_NAME_THE_COMPILER] if inputs.in_container else []
    if _NO_ISOLATION.search(_values_of("build-frontend", own_options)):
        # Nothing else would install them, and the stamp says that they were used.
        folder = IN_CONTAINER if inputs.in_container else "%_WHEELWELD_INPUTS%"
        commands.append(f'python -m pip install --no-deps -r "{folder}/requirements.txt"')
    return [*commands, inputs.hooks.before_build] if inputs.hooks else commands


def _values_of(option: str, own_options: Mapping[str, Any]) -> str:
    """All that the package or a CIBW_ variable gives it, for any platform, as text to search."""
    tables = [own_options, *own_options.values(), *own_options.get("overrides", [])]
    values = [table.get(option) for table in tables if isinstance(table, Mapping)]
    values += [value for name, value in os.environ.items() if name.startswith(_variable(option))]
    return str(values)


def _extend(variables: dict[str, str], option: str, rule: str, values: list[str]) -> None:
    """Add `values` to a cibuildwheel option, whether a file or a CIBW_ variable has set it."""
    if not values:
        return
    if (name := _variable(option)) not in variables:
        rules = [variables.get("CIBW_INHERIT"), f"{option}: {rule}"]
        variables["CIBW_INHERIT"] = "; ".join(filter(None, rules))
    theirs = variables.get(name)
    parts = [theirs, *values] if rule == "append" else [*values, theirs]
    variables[name] = (" && " if option.startswith("before") else " ").join(filter(None, parts))


def _variable(option: str) -> str:
    return "CIBW_" + option.upper().replace("-", "_")
