"""Builds this package for one CUDA major, so that pip works without wheelweld.

Written by `wheelweld init`. Do not edit it: `wheelweld init --refresh` replaces it.

The major is that of CUDA_PATH. With none, it is that of the environment, or else the newest in
[tool.wheelweld.majors], and the toolkit comes from NVIDIA's wheels. The work is done by the
`build-backend` named in [tool.wheelweld].
A frontend calls each hook in a process of its own, so nothing here restores what it changes.
There are no metadata hooks: the frontend reads the wheel instead, and Cython runs only once.
"""

import base64
import configparser
import gzip
import hashlib
import importlib.metadata
import io
import os
import pkgutil
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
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
_Settings = dict[str, Any] | None


def get_requires_for_build_wheel(config_settings: _Settings = None) -> list[str]:
    return _Build("wheel", config_settings).requirements()


def get_requires_for_build_editable(config_settings: _Settings = None) -> list[str]:
    return _Build("editable", config_settings).requirements()


def get_requires_for_build_sdist(config_settings: _Settings = None) -> list[str]:
    return _Build("sdist", config_settings).requirements()


def build_wheel(
    wheel_directory: str, config_settings: _Settings = None, metadata_directory: str | None = None
) -> str:
    build = _Build("wheel", config_settings)
    with build.run(wheel_directory) as (wheel, output):
        _add_requirements(wheel, output, build.run_time_requirements)
    return wheel.name


def build_editable(
    wheel_directory: str, config_settings: _Settings = None, metadata_directory: str | None = None
) -> str:
    build, before = _Build("editable", config_settings), _modules_in_tree()
    with build.run(wheel_directory) as (wheel, output):
        _add_requirements(wheel, output, build.run_time_requirements)
    _remove_leftover_modules({path for path, _ in _modules_in_tree() - before})
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: _Settings = None) -> str:
    with _Build("sdist", config_settings).run(sdist_directory) as (sdist, output):
        _free_of_major(sdist, output)
    return sdist.name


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
        self.prepared = bool(asked and self.toolkit)  # by wheelweld, in a copy of the source
        self.major = declared.partition(".")[0] or asked or _default_major(majors, kind)
        if asked and asked != self.major:
            cause = f"{_MAJOR_VARIABLE} is {asked}, but {self.toolkit} is CUDA {declared}"
            _fail(cause, f"unset {_MAJOR_VARIABLE}")
        if self.major not in majors and not self.prepared:
            _fail(
                f"this package builds for CUDA {' or '.join(majors)}, not {declared or asked}",
                "point CUDA_PATH at such a toolkit, or unset it to have one fetched",
            )
        self.entry = majors.get(self.major, {})
        self.version: str = declared or self.entry["version"]
        self.build_bindings = f"cuda-bindings=={self.version}.*"
        self.uses_bindings = next(iter(majors.values())).get("bindings", True)
        # wheelweld finds an unstated floor after the build, and adds it as it merges.
        floor = self.entry.get(
            "bindings-floor", self.major if self.prepared else f"{self.version}.0"
        )
        self.run_time_bindings = f"cuda-bindings>={floor},<{int(self.major) + 1}"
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
        own = [*(hook(self.config_settings) if hook else []), *self.build_requires]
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

    @contextmanager
    def run(self, directory: str) -> Iterator[tuple[Path, Path]]:
        """Yield what the package's backend built, and where to write its finished form."""
        kind = self.kind
        if self.uses_bindings:
            self._check_bindings()
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
            scratch = Path(name)
            if not self.prepared:
                toolkit = self.toolkit or self._join_toolkit(scratch / "cuda")
                if _join_add_ons([*self.static_requires, *self.build_requires], scratch / "more"):
                    _put_add_ons_on_search_paths(scratch / "more")
                _put_on_search_paths(toolkit, with_cccl="cccl" in self.entry["toolkit"])
                if "architectures" in self.entry and kind != "sdist":
                    self._check_nvcc()
                    os.environ.setdefault("CUDAARCHS", self.entry["architectures"])
            if _tree_saw_another(self.major) or not self.prepared:
                self._reuse_nothing(scratch)
            if not (hook := getattr(self._backend(), f"build_{kind}", None)):
                _fail(f"{self.backend_name} has no build_{kind}", "use a backend that has")
            (scratch / "built").mkdir()
            built = scratch / "built" / hook(str(scratch / "built"), self.config_settings)
            yield built, scratch / built.name
            os.makedirs(directory, exist_ok=True)
            shutil.move(scratch / built.name, Path(directory, built.name))

    def _backend(self) -> Any:
        return pkgutil.resolve_name(self.backend_name)

    def _check_bindings(self) -> None:
        installed = importlib.metadata.distributions(name="cuda-bindings")
        found = next((bindings.version for bindings in installed), "none")
        if not f"{found}.".startswith(f"{self.version}."):
            _fail(
                f"CUDA {self.version} needs {self.build_bindings}; the build has {found}",
                "leave cuda-bindings out of [build-system] requires, and with no build isolation, "
                f'run: pip install "{self.build_bindings}"',
            )

    def _check_nvcc(self) -> None:
        """Without it, many a setup.py leaves its kernels out and says nothing."""
        fix = f"set CUDA_PATH to a CUDA {self.major} toolkit with nvcc, or use `wheelweld build`"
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


def _fail(cause: str, fix: str = "run `wheelweld init --refresh`") -> NoReturn:
    raise SystemExit(f"error: {cause}\n  fix: {fix}")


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


def _default_major(majors: dict[str, Any], kind: str) -> str:
    """That of the environment to install into, or else the newest."""
    # pip builds with that environment's Python. uv does not, but finds it in one of these ways.
    prefixes = [Path(sys.prefix)]
    if kind == "editable":
        active = (Path(folder).parent for folder in os.get_exec_path())
        nearby = (folder / ".venv" for folder in (Path.cwd(), *Path.cwd().parents))
        prefixes += [path for path in (*active, *nearby) if (path / "pyvenv.cfg").is_file()]
    found = (major for prefix in prefixes for major in _majors_in(prefix))
    return next((major for major in found if major in majors), max(majors, key=int))


def _majors_in(prefix: Path) -> Iterator[str]:
    """The CUDA major of the environment's bindings, of its torch and of its toolkit wheels."""
    variables = {"base": str(prefix), "platbase": str(prefix)}
    site = Path(sysconfig.get_path("platlib", vars=variables))
    yield from (record.name.split("-")[1][:2] for record in site.glob("cuda_bindings-*.dist-info"))
    for file in site.glob("torch/version.py"):
        yield from re.findall(r"""^cuda\b.*= *['"](\d+)""", file.read_text("utf-8"), re.M)
    yield from (record.name.split("-")[1][:2] for record in site.glob("cuda_toolkit-*.dist-info"))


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
    for line in requirements:
        for found in importlib.metadata.distributions(name=re.split(r"[^\w.-]", line.strip())[0]):
            for file in found.files or ():
                if match := _OF_AN_ADD_ON.fullmatch(file.as_posix()):
                    _link(Path(file.locate()), root.joinpath(*match.groups()))
    for library in sorted(root.glob("lib/lib*.so.*")):
        _link(library, library.with_name(library.name.partition(".so.")[0] + ".so"))
    return root.exists()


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


def _modules_in_tree() -> set[tuple[Path, int]]:
    """Each compiled module that this Python could import from the source tree, and its date."""
    suffixes = (sysconfig.get_config_var("EXT_SUFFIX"), ".abi3.so")
    modules: list[Path] = []
    for folder, subfolders, names in os.walk("."):
        if "pyvenv.cfg" in names or folder == os.path.join(".", "build"):
            subfolders.clear()
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        modules += [Path(folder, name) for name in names if name.endswith(suffixes)]
    return {(module, module.lstat().st_mtime_ns) for module in modules}


def _remove_leftover_modules(built: set[Path]) -> None:
    """Remove what the last editable build put in the tree and this one did not replace."""
    record = _HISTORY / f"editable{sysconfig.get_config_var('EXT_SUFFIX')}.txt"
    earlier = record.read_text("utf-8").splitlines() if record.exists() else []
    for module, _ in _modules_in_tree():
        if str(module) in earlier and module not in built:
            module.unlink()
    with suppress(OSError):
        record.write_text("\n".join(map(str, built)), "utf-8")


def _add_field(metadata: bytes, field: str) -> bytes:
    version = re.search(rb"^Version:.*?(\r?\n)", metadata, re.M)
    if not version:
        _fail("the package's metadata has no Version", "give the package a version")
    return metadata[: version.end()] + field.encode() + version[1] + metadata[version.end() :]


def _add_requirements(wheel: Path, output: Path, wanted: Callable[[str], list[str]]) -> None:
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(output, "w") as target:
        name = next(n for n in source.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", n))
        metadata = source.read(name)
        for requirement in wanted(metadata.decode("utf-8", "replace")):
            metadata = _add_field(metadata, f"Requires-Dist: {requirement}")
        digest = base64.urlsafe_b64encode(hashlib.sha256(metadata).digest()).rstrip(b"=")
        row = b"%s,sha256=%s,%d" % (name.encode(), digest, len(metadata))
        record = name.removesuffix("METADATA") + "RECORD"
        old_row = re.compile(rb"^%s,[^\r\n]*" % re.escape(name.encode()), re.M)
        changed = {name: metadata, record: old_row.sub(row, source.read(record))}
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
