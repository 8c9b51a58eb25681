"""Builds this package for one CUDA major, so that pip works without wheelweld.

Written by `wheelweld init`. Do not edit it: `wheelweld init --refresh` replaces it.

Under `uv sync` the major is that of uv.lock. Otherwise it is that of CUDA_PATH. With none, it is
that of the environment, or else the newest in [tool.wheelweld.majors], and the toolkit comes from
NVIDIA's wheels. The work is done by the `build-backend` named in [tool.wheelweld].
A frontend calls each hook in a process of its own, so nothing here restores what it changes.
"""

import base64
import configparser
import gzip
import hashlib
import importlib.metadata
import inspect
import io
import os
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

if sys.version_info >= (3, 11):  # noqa: UP036
    import tomllib
else:
    import tomli as tomllib

TABLE_FORMAT = 1

_MAJOR_VARIABLE = "WHEELWELD_BUILD_CUDA_MAJOR"
_HISTORY = Path("build/wheelweld")  # what earlier builds did to this source tree
_NAMES_BINDINGS = re.compile(
    r"^Requires-Dist: *cuda[-_.](?:bindings|python)(?![\w.-]).*", re.I | re.M
)
_OF_AN_ADD_ON = re.compile(
    r"(?:nvidia/\w+|cutensor|cuquantum|cusparselt)/(include|lib)(?:64)?/(.+)"
)
_TOOLKIT_PROJECT = re.compile(
    r"nvidia-(cuda-.+|nvml-dev|nvptxcompiler|cublas|cudart|cudla|cufft|cufile|cupti|curand|"
    r"cusolver|cusparse|npp|nvfatbin|nvjitlink|nvjpeg|nvrtc|nvtx|nvvm)(-cu\d+)?"
)
_BINARY = r".*\.(so(\.\d+)*|pyd|dll|cubin|fatbin|ptx)"
_REBUILDING_BACKENDS = {"mesonpy": "meson-python", "scikit_build_core.build": "scikit-build-core"}
_UV_PROJECT_COMMANDS = ("add", "export", "lock", "remove", "run", "sync", "tree", "version")
# With these, uv's commands choose a lock and a part of it. Each argument follows a zero.
_UV_SELECTION = re.compile(
    r"\0(--(?:(?:no-|only-)?(?:extra|group)|package|project)[\0=][^\0]+|"
    r"--(?:all-(?:extras|groups|packages)|no-default-groups|(?:no-|only-)?dev)(?![^\0]))"
)
_Settings = dict[str, Any] | None


def get_requires_for_build_wheel(config_settings: _Settings = None) -> list[str]:
    return _Build("wheel", config_settings).requirements()


def get_requires_for_build_editable(config_settings: _Settings = None) -> list[str]:
    return _Build("editable", config_settings).requirements()


def get_requires_for_build_sdist(config_settings: _Settings = None) -> list[str]:
    return _Build("sdist", config_settings).requirements()


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: _Settings = None
) -> str:
    return _Build("wheel", config_settings).prepare_metadata(metadata_directory)


def prepare_metadata_for_build_editable(
    metadata_directory: str, config_settings: _Settings = None
) -> str:
    return _Build("editable", config_settings).prepare_metadata(metadata_directory)


def build_wheel(
    wheel_directory: str, config_settings: _Settings = None, metadata_directory: str | None = None
) -> str:
    return _Build("wheel", config_settings).build(wheel_directory, metadata_directory)


def build_editable(
    wheel_directory: str, config_settings: _Settings = None, metadata_directory: str | None = None
) -> str:
    return _Build("editable", config_settings).build(wheel_directory, metadata_directory)


def build_sdist(sdist_directory: str, config_settings: _Settings = None) -> str:
    return _Build("sdist", config_settings).build(sdist_directory)


class _Build:
    """The major that this build is for, and the package's own backend."""

    def __init__(self, kind: str, config_settings: _Settings) -> None:
        self.kind = kind
        self.config_settings = config_settings
        pyproject = tomllib.loads(Path("pyproject.toml").read_text("utf-8-sig"))
        self.tools = pyproject.get("tool", {})
        self.static_requires: list[str] = pyproject["build-system"].get("requires", [])
        settings = self.tools.get("wheelweld", {})
        majors = dict(settings.get("majors", {}))
        if majors.pop("format", None) != TABLE_FORMAT or not majors:
            _fail(f"[tool.wheelweld.majors] is missing, or not of format {TABLE_FORMAT}")
        if settings.get("build-backend", __name__) == __name__:
            _fail("no backend to wrap", "name the package's own build-backend in [tool.wheelweld]")

        asked = os.environ.get(_MAJOR_VARIABLE)
        self.toolkit, declared = _local_toolkit()
        lock = _uv_lock(kind)
        # By wheelweld, in a copy of the source.
        self.prepared = bool(asked and self.toolkit) and lock is None
        locked = _locked_release(lock or {}, majors)
        self.is_locked = bool(locked)
        if locked and not asked and declared.partition(".")[0] != str(locked[0]):
            self.toolkit, declared = None, ""
        wanted = asked or (str(locked[0]) if locked else _default_major(majors, kind))
        self.major = declared.partition(".")[0] or wanted
        # Unless a variable chose it, the major is meant to be the environment's.
        follows_environment = not asked and (self.is_locked or not declared)
        self.rivals = [m for m in majors if m != self.major] if follows_environment else []
        if asked and asked != self.major:
            cause = f"{_MAJOR_VARIABLE} is {asked}, but {self.toolkit} is CUDA {declared}"
            _fail(cause, f"unset {_MAJOR_VARIABLE}")
        if self.major not in majors and not self.prepared:
            _fail(
                f"this package builds for CUDA {' or '.join(majors)}, not {declared or asked}",
                "point CUDA_PATH at such a toolkit, or unset it to have one fetched",
            )
        self.entry = majors.get(self.major, {})
        if locked and str(locked[0]) == self.major and not declared:
            self.entry = _fitting_bindings(self.entry, locked)
        self.version: str = declared or self.entry["version"]
        self.build_bindings = f"cuda-bindings=={self.version}.*"
        self.uses_bindings = next(iter(majors.values())).get("bindings", True)
        # wheelweld finds an unstated floor after the build, and adds it as it merges.
        floor = self.entry.get(
            "bindings-floor", self.major if self.prepared else f"{self.version}.0"
        )
        self.run_time_bindings = f"cuda-bindings>={floor},<{int(self.major) + 1}"
        if lock is not None:  # which holds for every machine, and makes the choice itself
            oldest, newest = min(majors, key=int), max(majors, key=int)
            floor = majors[oldest].get("bindings-floor", oldest)
            self.run_time_bindings = f"cuda-bindings>={floor},<{int(newest) + 1}"
        self.backend_name = settings["build-backend"]
        os.environ[_MAJOR_VARIABLE] = self.major
        # wheelweld has applied these tables to a build that it prepared.
        tables = [] if self.prepared else [settings, settings.get(_label(self.major), {})]
        self.build_requires: list[str] = []
        own_settings: dict[str, Any] = {}
        for table in tables:
            self.build_requires += table.get("build-requires", [])
            os.environ.update(_as_text(table.get("environment", {})))
            own_settings |= _as_text(table.get("config-settings", {}))
        if own_settings:
            self.config_settings = own_settings | (config_settings or {})

    def requirements(self) -> list[str]:
        hook = getattr(self._backend(), f"get_requires_for_build_{self.kind}", None)
        with suppress(ImportError, AttributeError):
            # setuptools would run setup.py, which needs the very things that are being asked for.
            setuptools = pkgutil.resolve_name("setuptools.build_meta:_BuildMetaBackend")
            setuptools.run_setup = lambda *args, **kwargs: None
        return [*(hook(self.config_settings) if hook else []), *self._requirements_of_major()]

    def _requirements_of_major(self) -> list[str]:
        own = list(self.build_requires)
        if "nvcc" in self.entry and not self.toolkit:
            own.append(self.entry["nvcc"])
        if self.uses_bindings:
            own.append(self.build_bindings)
        return own if self.toolkit else [*own, self.entry["toolkit"]]

    def run_time_requirements(self, metadata: str) -> list[str]:
        """The bindings of this build, under the markers of the package's own if all are extras."""
        if not self.uses_bindings:
            return []
        named = re.findall(_NAMES_BINDINGS, re.split(r"\r?\n\r?\n", metadata)[0])
        markers = [line.partition(";")[2].strip() for line in named]
        if not named or not all("extra" in marker for marker in markers):
            return [self.run_time_bindings]
        if self.prepared:  # the merge holds each extra to the floors
            return []
        return [f"{self.run_time_bindings}; {marker}" for marker in dict.fromkeys(markers)]

    def prepare_metadata(self, directory: str) -> str:
        with self._set_up() as scratch:
            if hook := getattr(self._backend(), f"prepare_metadata_for_build_{self.kind}", None):
                os.environ.pop("CYTHON_FORCE_REGEN", None)  # the build will run Cython anyway
                name: str = hook(directory, self.config_settings)
                file = Path(directory, name, "METADATA")
                file.write_bytes(self._with_requirements(file.read_bytes()))
                return name
            # Only a wheel can tell. It stays beside its metadata, for `build` to hand over.
            with zipfile.ZipFile(self._build(scratch, scratch / "wheel")) as wheel:
                name = _metadata_in(wheel).partition("/")[0]
                wheel.extractall(directory, [n for n in wheel.namelist() if n.startswith(name)])
            shutil.move(scratch / "wheel", Path(directory, f"{name}.cuda-{self.version}"))
            return name

    def build(self, directory: str, metadata_directory: str | None = None) -> str:
        beside_metadata = Path(f"{metadata_directory}.cuda-{self.version}")
        if kept := [*beside_metadata.glob("*.whl")]:
            os.makedirs(directory, exist_ok=True)
            return Path(shutil.copy(kept[0], directory)).name
        with self._set_up() as scratch:
            return self._build(scratch, directory).name

    @contextmanager
    def _set_up(self) -> Iterator[Path]:
        """Point this process at the toolkit, and yield a scratch folder."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
            scratch = Path(name)
            if self.is_locked:
                self._catch_up_with_lock(scratch / "site")
            if self.uses_bindings:
                self._check_bindings()
            if not self.prepared:
                links = self._lasting_folder() or scratch
                toolkit = self.toolkit or self._join_toolkit(links / "cuda")
                if _join_add_ons([*self.static_requires, *self.build_requires], links / "more"):
                    _put_add_ons_on_search_paths(links / "more")
                _put_on_search_paths(toolkit, with_cccl="cccl" in self.entry["toolkit"])
                if links != scratch:
                    _repeat_search_paths_as_flags()
                    self._name_nvcc_to_meson(links / "nvcc.ini")
                if "architectures" in self.entry and self.kind != "sdist":
                    os.environ.setdefault("CUDAARCHS", self.entry["architectures"])
            if _tree_saw_another(self.major) or not self.prepared:
                self._reuse_nothing(scratch)
            yield scratch

    def _lasting_folder(self) -> Path | None:
        """An empty one beside the backend, for an editable install that may rebuild on import."""
        project = _REBUILDING_BACKENDS.get(self.backend_name)
        if project and self.kind == "editable" and os.name != "nt":
            with suppress(OSError, ImportError):
                site = str(importlib.metadata.distribution(project).locate_file(""))
                tree = hashlib.sha256(os.getcwdb()).hexdigest()[:12]
                folder = Path(site, ".wheelweld", f"{tree}-cuda-{self.version}")
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(parents=True)
                return folder
        return None

    def _name_nvcc_to_meson(self, file: Path) -> None:
        """It would record a bare `nvcc`, which at import is missing or of any major."""
        given = dict(self.config_settings or {})
        has_own = "--native-file" in f"{given} {self.tools.get('meson-python')}"
        if self.backend_name == "mesonpy" and not has_own and (nvcc := shutil.which("nvcc")):
            file.write_text(f"[binaries]\ncuda = '{nvcc}'\n", "utf-8")
            arguments = given.get("setup-args", [])
            arguments = [arguments] if isinstance(arguments, str) else arguments
            self.config_settings = given | {"setup-args": [*arguments, f"--native-file={file}"]}

    def _build(self, scratch: Path, directory: str | Path) -> Path:
        kind = self.kind
        if "architectures" in self.entry and kind != "sdist" and not self.prepared:
            self._check_nvcc()
        if not (hook := getattr(self._backend(), f"build_{kind}", None)):
            _fail(f"{self.backend_name} has no build_{kind}", "use a backend that has")
        if kind == "wheel" and self.prepared and "_WHEELWELD_WILL_MERGE" in os.environ:
            # The merge requires the bindings. A wheel that is written twice cannot be patched.
            name: str = hook(str(directory), self.config_settings)
            return Path(directory, name)
        before = _binaries_in_tree() if kind == "editable" else {}
        (scratch / "built").mkdir()
        built = scratch / "built" / hook(str(scratch / "built"), self.config_settings)
        finished = scratch / built.name
        if kind == "sdist":
            _free_of_major(built, finished)
        else:
            more = self._editable_files(built, before) if kind == "editable" else {}
            _finish_wheel(built, finished, self._with_requirements, more)
        os.makedirs(directory, exist_ok=True)
        return Path(shutil.move(finished, Path(directory, built.name)))

    def _with_requirements(self, metadata: bytes) -> bytes:
        for requirement in self.run_time_requirements(metadata.decode("utf-8", "replace")):
            metadata = _add_field(metadata, f"Requires-Dist: {requirement}")
        return metadata

    def _editable_files(self, wheel: Path, before: dict[str, int]) -> dict[str, bytes]:
        """A copy of each binary that the build put in the tree, and the hook that loads it."""
        built = dict(sorted(_binaries_in_tree().items() - before.items()))
        _record_editable(self.major, built)
        with zipfile.ZipFile(wheel) as archive:
            installed = [name for name in archive.namelist() if re.fullmatch(_BINARY, name)]
        module = f"_wheelweld_editable_{wheel.name.partition('-')[0].replace('.', '_')}"
        choice = self.major, self.uses_bindings, self.rivals
        facts = os.path.realpath("."), *choice, [*built], installed, f"cuda-{self.version}"
        lines = ["from __future__ import annotations"]
        lines += [inspect.getsource(_majors_in), inspect.getsource(_keep_to_major)]
        lines += [f"_keep_to_major(__file__, *{facts!a})", ""]
        return {
            f"{module}.pth": f"import {module}\n".encode(),
            f"{module}.py": "\n".join(lines).encode(),
            **{f"{module}.binaries/{name}": Path(name).read_bytes() for name in built},
        }

    def _backend(self) -> Any:
        return pkgutil.resolve_name(self.backend_name)

    def _catch_up_with_lock(self, site: Path) -> None:
        """A uv that has just locked builds in the environment that it made before that."""
        needed = {"cuda-bindings": self.uses_bindings, "cuda-toolkit": not self.toolkit}
        found = (_installed(name) for name, is_needed in needed.items() if is_needed)
        if all(f"{version}.".startswith(f"{self.version}.") for version in found):
            return
        install = [os.environ["UV"], "pip", "install", "--python", sys.executable, "--target"]
        if subprocess.call([*install, str(site), *self._requirements_of_major()]):
            _fail(f"cannot install what CUDA {self.version} needs", "run the command again")
        sys.path.insert(0, str(site))
        _prepend({"PYTHONPATH": [str(site)]})

    def _check_bindings(self) -> None:
        found = _installed("cuda-bindings")
        if not f"{found}.".startswith(f"{self.version}."):
            _fail(
                f"CUDA {self.version} needs {self.build_bindings}; the build has {found}",
                "leave cuda-bindings out of [build-system] requires, and with no build isolation, "
                f'run: pip install "{self.build_bindings}"',
            )

    def _check_nvcc(self) -> None:
        """Without it, many a setup.py leaves its kernels out and says nothing."""
        fix = f"set CUDA_PATH to a CUDA {self.major} toolkit with nvcc, or use `wheelweld build`"
        if self.is_locked:
            fix = f"run uv in `wheelweld shell {self.major}`, which has nvcc"
        if "CUDACXX" not in os.environ:
            _fail(f"this package has kernels, and CUDA {self.version} has no nvcc here", fix)
        if nvcc := shutil.which(os.environ["CUDACXX"]):
            banner = subprocess.run([nvcc, "--version"], capture_output=True).stdout
            if b", release " in banner and f", release {self.version},".encode() not in banner:
                _fail(f"CUDACXX is {nvcc}, which is not of CUDA {self.version}", "unset CUDACXX")

    def _join_toolkit(self, root: Path) -> Path:
        """Lay NVIDIA's wheels out as a toolkit: 12 has a folder for each part, 13 one for all."""
        pattern = "[!_]*" if self.major == "12" else _label(self.major)
        for entry in sys.path:
            for part in sorted(Path(entry, "nvidia").glob(pattern)):
                if self.major != "12" or not re.fullmatch(_label(r"\d+"), part.name):
                    for file in filter(Path.is_file, part.glob("[!_]*/**/*")):
                        _link(file, root / file.relative_to(part))
        if _declared_version(root) != self.version:
            _fail(
                f"CUDA_PATH is not set, and the wheels of CUDA {self.version} are not installed",
                f'set it, or run: pip install "{self.entry["toolkit"]}"',
            )
        if os.name != "nt":
            for library in sorted(root.glob("lib/lib*.so.*")):
                _link(library, library.with_name(library.name.partition(".so.")[0] + ".so"))
            (root / "lib64").symlink_to("lib")
            for name in ("include", "lib"):  # Meson looks nowhere else
                _link(root / name, root / "targets" / f"{os.uname().machine}-linux" / name)
        return root

    def _reuse_nothing(self, scratch: Path) -> None:
        """Cython, setuptools and CMake go by dates, which a change of toolkit does not touch."""
        os.environ["CYTHON_FORCE_REGEN"] = "1"

        config = configparser.RawConfigParser()
        config.read(os.environ.get("DIST_EXTRA_CONFIG", ()), encoding="utf-8")
        base = str(scratch / "build").replace("%", "%%")
        config.read_dict({"build": {"build_base": base, "force": "1"}})
        with open(scratch / "setuptools.cfg", "w", encoding="utf-8") as stream:
            config.write(stream)
        os.environ["DIST_EXTRA_CONFIG"] = stream.name

        if build_dir := (
            os.environ.get("SKBUILD_BUILD_DIR")
            or (self.config_settings or {}).get("build-dir")
            or self.tools.get("scikit-build", {}).get("build-dir")
        ):
            os.environ["SKBUILD_BUILD_DIR"] = f"{build_dir}/cuda-{self.version}"

        if self.backend_name == "mesonpy" and self.kind == "editable":  # which imports from there
            given = dict(self.config_settings or {})
            usual = f"build/{sysconfig.get_config_var('SOABI') or sys.implementation.cache_tag}"
            build_dir = given.pop("builddir", None) or given.get("build-dir", usual)
            self.config_settings = given | {"build-dir": f"{build_dir}/cuda-{self.version}"}


def _fail(cause: str, fix: str = "run `wheelweld init --refresh`") -> NoReturn:
    raise SystemExit(f"error: {cause}\n  fix: {fix}")


def _installed(name: str) -> str:
    return next((found.version for found in importlib.metadata.distributions(name=name)), "none")


def _label(major: str) -> str:
    """As in [tool.wheelweld.cu12], and in the folders of NVIDIA's wheels."""
    return f"cu{major}"


def _as_text(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """The table with dotted keys for its inner tables, and strings for numbers and flags."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= _as_text(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value if isinstance(value, str | list) else str(value).lower()
    return flat


def _uv_lock(kind: str) -> dict[str, Any] | None:
    """None unless uv works on a project that locks this package. Empty before the first lock."""
    if "UV" not in os.environ or sys.argv[0] != "-c":  # as uv alone calls a hook
        return None
    arguments = _frontend_arguments()
    commands = (word for word in arguments if word in (*_UV_PROJECT_COMMANDS, "build", "pip"))
    is_for_project = next(commands, "") in _UV_PROJECT_COMMANDS if arguments else kind == "editable"
    if not is_for_project:
        return None
    here = Path.cwd().resolve()
    for file in filter(Path.is_file, (folder / "uv.lock" for folder in (here, *here.parents))):
        lock = tomllib.loads(file.read_text("utf-8"))
        sources = (package.get("source", {}) for package in lock.get("package", []))
        folders = (source.get("editable") or source.get("directory") for source in sources)
        if any((file.parent / folder).resolve() == here for folder in filter(None, folders)):
            return lock
    return {} if kind == "editable" else None


def _frontend(entry: str) -> Path:
    """What Linux tells of the process that has called this hook."""
    return Path(f"/proc/{os.getppid()}", entry)


def _frontend_arguments() -> list[str]:
    """uv tells a backend neither its command nor the extras. Empty where the system does not."""
    with suppress(OSError):
        return os.fsdecode(_frontend("cmdline").read_bytes()).split("\0")[1:]
    return []


def _locked_release(lock: dict[str, Any], majors: dict[str, Any]) -> tuple[int, ...] | None:
    """The oldest (major, minor) of the locked bindings, or else the major of its toolkit or torch.

    Extras, groups and markers can lock several majors. Then what uv is about to install decides.
    """
    patterns = {
        "cuda-bindings": r"^(\d+)\.(\d+)",
        "cuda-toolkit": r"^(\d+)",
        "torch": r"\+cu(\d\d)",
        # PyPI's torch has no major in its version, and requires one of these.
        "nvidia-cuda-runtime": r"^(\d+)",
        "nvidia-cuda-runtime-cu12": r"^(\d+)",
    }

    def releases(pins: list[tuple[str, str]]) -> Iterator[tuple[int, ...]]:
        for wanted, pattern in patterns.items():
            matches = (re.search(pattern, version) for name, version in pins if name == wanted)
            yield from sorted(tuple(map(int, m.groups())) for m in matches if m and m[1] in majors)

    pins = [(package["name"], package.get("version", "")) for package in lock.get("package", [])]
    if len({release[0] for release in releases(pins)}) > 1:
        pins = _pins_to_install()
    return next(releases(pins), None)


def _pins_to_install() -> list[tuple[str, str]]:
    """The names and versions that the running uv command takes from the lock. Empty if unknown."""
    arguments = _frontend_arguments()
    options = _UV_SELECTION.findall("\0".join(["", *arguments]))
    selection = [option.replace("\0", "=") for option in options]
    folder = _frontend("cwd") if arguments else None
    command = [os.environ["UV"], "sync", "--frozen", "--dry-run", "--offline", "--color=never"]
    command.append(f"--python={sys.executable}")
    with tempfile.TemporaryDirectory() as scratch:
        env = os.environ | {"UV_PROJECT_ENVIRONMENT": os.path.join(scratch, "empty")}
        env.pop("UV_LOCKED", None)  # which rules out --frozen
        # The last options may be those of the program that `uv run` runs.
        for count in range(len(selection), -1, -1):
            argv = [*command, *selection[:count]]
            plan = subprocess.run(argv, cwd=folder, env=env, capture_output=True, check=False)
            if plan.returncode == 0:
                return re.findall(r"^ \+ ([\w.-]+)==(\S+)", os.fsdecode(plan.stderr), re.M)
    return []


def _fitting_bindings(entry: dict[str, Any], locked: tuple[int, ...]) -> dict[str, Any]:
    """The table's entry, or one for the minor of the locked bindings if that is below the floor."""
    floor = entry.get("bindings-floor", entry["version"]).split(".")[:2]
    if len(locked) < 2 or not entry.get("bindings", True) or locked >= tuple(map(int, floor)):
        return entry
    version = ".".join(map(str, locked))
    pins = entry.keys() & {"toolkit", "nvcc"}
    older = {key: re.sub(r"[<>=~].*", f"=={version}.*", entry[key]) for key in pins}
    return entry | older | {"version": version}


def _default_major(majors: dict[str, Any], kind: str) -> str:
    """That of the environment to install into, or else the newest."""
    # pip builds with that environment's Python. uv does not.
    prefixes = [Path(sys.prefix), *(_target_environments() if kind == "editable" else ())]
    bases = ({"base": str(prefix), "platbase": str(prefix)} for prefix in prefixes)
    sites = (sysconfig.get_path("platlib", vars=variables) for variables in bases)
    found = (major for site in sites for major, _ in _majors_in(site))
    return next((major for major in found if major in majors), max(majors, key=int))


def _target_environments() -> list[Path]:
    """uv holds a lock on the one that it installs into. Failing that, those that it looks for."""

    def environments(folders: Iterable[Path]) -> list[Path]:
        return [folder for folder in folders if (folder / "pyvenv.cfg").is_file()]

    with suppress(OSError):
        opened = (Path(os.path.realpath(link)) for link in _frontend("fd").iterdir())
        if held := environments(file.parent for file in opened if file.name == ".lock"):
            return held
    active = (Path(folder).parent for folder in os.get_exec_path())
    nearby = (folder / ".venv" for folder in (Path.cwd(), *Path.cwd().parents))
    return environments((*active, *nearby))


def _majors_in(site: str) -> Iterator[tuple[str, str]]:
    """The CUDA major of the bindings, of torch and of the toolkit's wheels, each with its name.

    An editable install has a copy of this function, and none of this file's imports.
    """
    import re
    from pathlib import Path

    def of_project(name: str) -> Iterator[tuple[str, str]]:
        for record in Path(site).glob(f"{name}-*.dist-info"):
            yield record.name.split("-")[1][:2], record.stem

    yield from of_project("cuda_bindings")
    for file in Path(site).glob("torch/version.py"):
        for major in re.findall(r"""^cuda\b.*= *['"](\d+)""", file.read_text("utf-8"), re.M):
            yield major, f"a torch for CUDA {major}"
    yield from of_project("cuda_toolkit")


def _local_toolkit() -> tuple[Path | None, str]:
    for variable in ("CUDA_PATH", "CUDA_HOME"):
        if os.environ.get(variable):
            root = Path(os.environ[variable]).resolve()
            if not _declared_version(root):  # conda keeps the headers apart
                root = next(filter(_declared_version, sorted(root.glob("targets/*"))), root)
            if not (version := _declared_version(root)):
                _fail(
                    f"{variable} is {root}, which has no include/cuda.h that declares CUDA_VERSION",
                    f"point {variable} at a CUDA toolkit by its full path, or unset it",
                )
            return root, version
    return None, ""


def _declared_version(toolkit: Path) -> str:
    header = toolkit / "include/cuda.h"
    text = header.read_bytes() if header.is_file() else b""
    match = re.search(rb"^#\s*define\s+CUDA_VERSION\s+(\d+)", text, re.M)
    return f"{int(match[1]) // 1000}.{int(match[1]) % 1000 // 10}" if match else ""


def _link(source: Path, link: Path) -> None:
    if not link.exists():
        link.parent.mkdir(parents=True, exist_ok=True)
        if os.name == "nt":  # which allows links only in developer mode
            shutil.copy2(source, link)
        else:
            link.symlink_to(source.absolute())


def _join_add_ons(requirements: list[str], root: Path) -> bool:
    """Lay out those of NVIDIA's other wheels that are required, such as NCCL. False for none."""
    for found in _required_by(requirements):
        for file in found.files or ():
            if match := _OF_AN_ADD_ON.fullmatch(file.as_posix()):
                _link(Path(file.locate()), root.joinpath(*match.groups()))
    for library in sorted(root.glob("lib/lib*.so.*")):
        _link(library, library.with_name(library.name.partition(".so.")[0] + ".so"))
    return root.exists()


def _required_by(requirements: list[str]) -> list[importlib.metadata.Distribution]:
    """What they have installed, directly or not, with their extras. torch's share is left out."""
    found, seen = {}, set()
    pending = [(line, "") for line in requirements]
    while pending:
        line, extra = pending.pop()
        wanted, _, marker = re.sub(r"[-_.]+", "-", line.lower().strip()).partition(";")
        only_for = re.findall(r"""\bextra *== *['"](.*?)['"]""", marker)
        name, extras = re.findall(r"^([\w-]*) *(?:\[(.*?)\])?", wanted)[0]
        if name in ("", "torch") or (only_for and extra not in only_for):
            continue
        if _TOOLKIT_PROJECT.fullmatch(name) and line not in requirements:  # the toolkit has its own
            continue
        for installed in [*importlib.metadata.distributions(name=name)][:1]:
            found[name] = installed
            for chosen in {"", *map(str.strip, extras.split(","))}:
                if (name, chosen) not in seen:
                    seen.add((name, chosen))
                    pending += ((more, chosen) for more in installed.requires or ())
    return [found[name] for name in sorted(found)]


def _put_add_ons_on_search_paths(root: Path) -> None:
    if os.name == "nt":
        _prepend({"INCLUDE": [f"{root}/include"], "LIB": [f"{root}/lib/x64", f"{root}/lib"]})
    else:
        _prepend({name: [f"{root}/include"] for name in ("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")})
        _prepend({"LIBRARY_PATH": [f"{root}/lib"]})
    _prepend({"CMAKE_PREFIX_PATH": [str(root)]})


def _put_on_search_paths(toolkit: Path, *, with_cccl: bool) -> None:
    def existing(*folders: str) -> list[str]:
        return [str(toolkit / folder) for folder in folders if (toolkit / folder).is_dir()]

    os.environ.update(dict.fromkeys(("CUDA_PATH", "CUDA_HOME", "CUDAToolkit_ROOT"), str(toolkit)))
    headers = existing("include", "include/cccl") if with_cccl else existing("include")
    libraries = existing("lib/x64", "lib64", "lib")[:1] + existing("lib64/stubs", "lib/stubs")[:1]
    if os.name == "nt":
        search_paths = {"INCLUDE": headers, "LIB": libraries}
    else:
        search_paths = {"LIBRARY_PATH": libraries}
        # Ahead of the C++ library's headers, /usr/include would break their `#include_next`.
        if headers := [folder for folder in headers if os.path.realpath(folder) != "/usr/include"]:
            # Unlike CPATH, these rank below the package's own -isystem folders.
            names = ("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
            search_paths |= dict.fromkeys(names, headers + _toolkits_on_cpath())
    programs = (toolkit.parent.parent if toolkit.parent.name == "targets" else toolkit) / "bin"
    if nvcc := shutil.which("nvcc", path=programs):
        os.environ.setdefault("CUDACXX", nvcc)
        search_paths["PATH"] = [str(programs)]
    _prepend(search_paths)


def _repeat_search_paths_as_flags() -> None:
    """A build folder records its flags. A rebuild on import would not have the variables."""
    for name, option, search_path in (
        # Meson drops a plain -isystem for a folder that the compiler already searches.
        ("CFLAGS", "-Wp,-isystem", "C_INCLUDE_PATH"),
        ("CXXFLAGS", "-Wp,-isystem", "CPLUS_INCLUDE_PATH"),
        ("LDFLAGS", "-L", "LIBRARY_PATH"),
    ):
        folders = filter(None, os.environ.get(search_path, "").split(os.pathsep))
        flags = shlex.join(option + folder for folder in folders if "," not in folder)
        os.environ[name] = f"{os.environ.get(name, '')} {flags}".strip()


def _prepend(search_paths: dict[str, list[str]]) -> None:
    for name, folders in search_paths.items():
        os.environ[name] = os.pathsep.join(filter(None, [*folders, os.environ.get(name)]))


def _toolkits_on_cpath() -> list[str]:
    """CPATH outranks the build's toolkit, unless its folders are listed again behind that."""
    folders = map(os.path.realpath, filter(None, os.environ.get("CPATH", "").split(os.pathsep)))
    return [
        folder
        for folder in folders
        if folder != "/usr/include" and os.path.isfile(f"{folder.removesuffix('/cccl')}/cuda.h")
    ]


def _tree_saw_another(major: str) -> bool:
    """Record that `major` is being built in this tree, and say whether another ever was."""
    with suppress(OSError):  # a read-only tree holds no earlier build either
        _HISTORY.mkdir(parents=True, exist_ok=True)
        (_HISTORY / ".gitignore").write_text("*\n")
        (_HISTORY / _label(major)).touch()
    return any(mark.name != _label(major) for mark in _HISTORY.glob(_label("*")))


def _binaries_in_tree() -> dict[str, int]:
    """The date of each by its path, less build folders, environments and other projects."""
    marks = {"pyvenv.cfg", "CACHEDIR.TAG", "CMakeCache.txt", "build.ninja", "pyproject.toml"}
    found: dict[str, int] = {}
    for folder, subfolders, names in os.walk("."):
        if folder == os.path.join(".", "build"):  # setuptools' strict mode imports from there
            subfolders[:] = [name for name in subfolders if name.startswith("__editable__")]
        elif folder != "." and marks.intersection(names):
            subfolders.clear()
        else:
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            files = (Path(folder, name) for name in names if re.fullmatch(_BINARY, name))
            found |= {file.as_posix(): file.stat().st_mtime_ns for file in files if file.is_file()}
    return found


def _record_editable(major: str, built: dict[str, int]) -> None:
    """What the last build for this major and Python made, and this one did not, is removed."""
    record = _HISTORY / f"editable-{_label(major)}{sysconfig.get_config_var('EXT_SUFFIX')}.txt"
    earlier = record.read_text("utf-8").splitlines() if record.exists() else []
    for name, date in _binaries_in_tree().items():
        if f"{date} {name}" in earlier and name not in built:
            os.remove(name)
    with suppress(OSError):
        record.write_text("".join(f"{date} {name}\n" for name, date in built.items()), "utf-8")


def _keep_to_major(
    hook: str,
    tree: str,
    major: str,
    uses_bindings: bool,
    rivals: list[str],
    built: list[str],
    installed: list[str],
    build_subfolder: str,
) -> None:
    """Runs as Python starts, in the environment of an editable install, with nothing else of ours.

    Installs for two majors write their binaries to the same paths of the tree. When one has
    replaced those that this one `built`, this one loads the copies that came with it. It refuses
    an environment whose bindings it cannot use, or which is for one of the majors in `rivals`.
    """
    import os
    import sys
    from importlib.machinery import ExtensionFileLoader

    site, history = os.path.realpath(os.path.dirname(hook)), os.path.join(tree, "build/wheelweld")
    project = os.path.basename(hook)[len("_wheelweld_editable_") : -len(".py")]
    fix = f"install {project} again, as with `uv sync --reinstall-package {project}` or pip"

    def records() -> dict[str, bool]:
        """Each editable build's record, and whether it is of this major."""
        names = os.listdir(history) if os.path.isdir(history) else []
        ours = f"editable-cu{major}."
        return {name: name.startswith(ours) for name in names if name.startswith("editable-")}

    def is_shared() -> bool:
        return set(records().values()) != {True}

    def are_ours(names: list[str]) -> set[bool | None]:
        """None for a file that no install has built."""
        known: dict[str, bool] = {}
        for record, is_ours in records().items():
            with open(os.path.join(history, record), encoding="utf-8") as lines:
                known |= dict.fromkeys(lines.read().splitlines(), is_ours)
        paths = {name: os.path.join(tree, name) for name in names}
        dates = {n: os.stat(path).st_mtime_ns for n, path in paths.items() if os.path.exists(path)}
        return {known.get(f"{date} {name}") for name, date in dates.items()}

    def name_in(folder: str, path: str) -> str:
        return os.path.realpath(path).removeprefix(folder + os.sep).replace(os.sep, "/")

    def is_in_build_folder(path: str) -> bool:
        """An install that rebuilds on import loads from there."""
        parts = name_in(tree, path).split("/")
        is_ours = parts[0] == "build" or build_subfolder in parts
        return is_ours and os.path.isabs(name_in(site, path))

    def file_for(path: str) -> str:
        name = name_in(tree, path)
        if name in built or name_in(site, path) in installed or is_in_build_folder(path):
            signs = [*_majors_in(site)]
            is_mixed = any(found == major for found, _ in signs)
            for found, sign in signs:
                is_needed = uses_bindings and sign.startswith("cuda_bindings")
                if (is_needed and found != major) or (found in rivals and not is_mixed):
                    cause = f"{project} was built for CUDA {major}, and is installed beside {sign}"
                    raise ImportError(f"{cause}: {fix}")
        if os.path.isabs(name) or not is_shared():
            return path
        if name not in built:
            if are_ours([name]) == {False}:
                raise ModuleNotFoundError(f"{path} was built for another CUDA major alone")
            return path
        if (origins := are_ours(built)) == {True}:
            return path
        if None in origins:
            import warnings

            cause = f"the binaries in {tree} may be for another CUDA major"
            warnings.warn(f"{cause}, so those of the last install are used: {fix}", stacklevel=1)
        return os.path.join(hook.removesuffix(".py") + ".binaries", name)

    def create_module(loader: Any, spec: Any) -> Any:
        origin, spec.origin = spec.origin, file_for(spec.origin)
        try:
            module = create(loader, spec)
        finally:
            is_a_copy, spec.origin = spec.origin != origin, origin
        if is_a_copy:
            module.__file__ = origin  # it may look for its data from there
        return module

    def refuse_by_path(event: str, arguments: tuple[Any, ...]) -> None:
        """A library or a kernel that is opened by its path cannot be redirected."""
        if event in ("ctypes.dlopen", "open") and isinstance(arguments[0], (str, os.PathLike)):
            path = os.fsdecode(arguments[0])
            is_loaded = event != "open" or path.endswith((".cubin", ".fatbin", ".ptx"))
            if is_loaded and (name := name_in(tree, path)) in built and are_ours([name]) == {False}:
                raise OSError(f"{path} is now that of another CUDA major: {fix}")

    create = ExtensionFileLoader.create_module
    ExtensionFileLoader.create_module = create_module  # type: ignore[method-assign, assignment]
    if built and is_shared():
        sys.addaudithook(refuse_by_path)


def _add_field(metadata: bytes, field: str) -> bytes:
    version = re.search(rb"^Version:.*?(\r?\n)", metadata, re.M)
    if not version:
        _fail("the package's metadata has no Version", "give the package a version")
    return metadata[: version.end()] + field.encode() + version[1] + metadata[version.end() :]


def _metadata_in(wheel: zipfile.ZipFile) -> str:
    return next(n for n in wheel.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", n))


def _finish_wheel(
    wheel: Path, output: Path, edit_metadata: Callable[[bytes], bytes], more: dict[str, bytes]
) -> None:
    def row(name: str, data: bytes) -> bytes:
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
        field = '"{}"'.format(name.replace('"', '""')) if "," in name else name
        return b"%s,sha256=%s,%d" % (field.encode(), digest, len(data))

    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(output, "w") as target:
        name = _metadata_in(source)
        metadata = edit_metadata(source.read(name))
        record = name.removesuffix("METADATA") + "RECORD"
        old_row = re.compile(rb"^%s,[^\r\n]*" % re.escape(name.encode()), re.M)
        rows = b"".join(row(*file) + b"\n" for file in more.items())
        rows += old_row.sub(row(name, metadata), source.read(record))
        changed = {name: metadata, record: rows}
        for added, data in more.items():
            target.writestr(added, data)
        for member in source.infolist():
            target.writestr(member, changed.get(member.filename) or source.read(member))


def _free_of_major(sdist: Path, output: Path) -> None:
    """Copy the sdist with this file in it, and with nothing that holds for one major alone."""
    with (
        tarfile.open(sdist) as source,
        gzip.GzipFile(output, "wb", mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as target,
    ):
        names = set(source.getnames())
        for member in source:
            stream = source.extractfile(member) if member.isfile() else None
            data = stream.read() if stream else b""
            top, _, path = member.name.partition("/")
            stem = re.sub(r"(_api)?\.(c|cc|cpp|cxx|h)$", "", member.name)
            generated = data.startswith(b"/* Generated by Cython")
            regenerated = generated and {f"{stem}.pyx", f"{stem}.py"} & names
            if regenerated or Path(path).is_relative_to(_HISTORY):
                continue
            if path == "PKG-INFO":
                data = _with_dynamic_requirements(data)
                this_file = tarfile.TarInfo("/".join([top, *Path(__file__).parts[-2:]]))
                this_file.mtime = member.mtime
                if this_file.name not in names:
                    _add_member(target, this_file, Path(__file__).read_bytes())
            _add_member(target, member, data)


def _with_dynamic_requirements(metadata: bytes) -> bytes:
    """From metadata 2.2 on, an sdist vouches for every field that it does not call dynamic."""
    if re.search(rb"(?im)^(Metadata-Version: (1|2\.[01])\b|Dynamic: Requires-Dist)", metadata):
        return metadata
    return _add_field(metadata, "Dynamic: Requires-Dist")


def _add_member(archive: tarfile.TarFile, member: tarfile.TarInfo, data: bytes) -> None:
    member.size = len(data)
    archive.addfile(member, io.BytesIO(data))
