"""Imports the build of this distribution that goes with the installed cuda-bindings.

Added by wheelweld. A module that differs between CUDA majors is stored once for each of them, as
`name.cu12.*`, behind a stub `name.py` that calls `Selector.load`. The first stub to run also puts
a finder on the distribution's own folders, and later imports go straight to the right file.
"""

# Every import pays for this module, so it uses only what the interpreter has loaded by itself.
# The two frozen modules are where importlib.util and importlib.machinery get these names.
import os
import sys
from _frozen_importlib import ModuleSpec, module_from_spec
from _frozen_importlib_external import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    SourceFileLoader,
    SourcelessFileLoader,
    spec_from_file_location,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import ModuleType
    from typing import Any

_OVERRIDE = "WHEELWELD_CUDA_MAJOR"


class CudaBuild:
    """One major's modules.

    Paths are relative to site-packages. A module is known by its stem: its path in the major's
    own wheel, without the suffix. The name that it is imported under depends on `sys.path`.
    """

    def __init__(
        self,
        project: str,
        major: int,
        floor: str,
        whole: "list[str]",
        absent: "list[str]",
        modules: "dict[str, str | None]",
        folders: "dict[str, str]",
        libraries: "dict[str, list[str]]",
        foreign_libraries: "dict[str, list[str]]",
    ) -> None:
        self.project = project
        self.major = major
        self.floor = floor
        self.whole = whole  # packages of which each major has its own copy
        self.absent = absent  # the modules and folders in those that only other majors have
        self.modules = modules  # stem -> stem as installed, or None if this major lacks it
        self.folders = folders  # as installed -> as it was, of each folder that gets a finder
        self.libraries = libraries  # stem -> what its RPATH cannot reach
        self.foreign_libraries = foreign_libraries  # stem -> what it links to in other wheels
        self._listings: dict[str, set[str]] = {}

    def pip_command(self) -> str:
        return f'pip install "cuda-bindings>={self.floor},<{self.major + 1}"'

    def find_spec(self, site: str, stem: str, name: str) -> "ModuleSpec | None":
        file = self._find_file(site, stem)
        if file is None:
            return None
        loader: Any
        if file.endswith(".py"):
            loader = SourceFileLoader(name, file)
        elif file.endswith(".pyc"):
            loader = SourcelessFileLoader(name, file)
        elif stem in self.libraries or stem in self.foreign_libraries:
            loader = _LibrariesFirst(name, file)
            loader.prepare = lambda: self.load_libraries(site, stem, name)
        else:
            loader = ExtensionFileLoader(name, file)
        locations = [os.path.dirname(file)] if stem.endswith("/__init__") else None
        return spec_from_file_location(
            name, file, loader=loader, submodule_search_locations=locations
        )

    def load_libraries(self, site: str, stem: str, name: str) -> None:
        """A loaded library satisfies a dependency on its SONAME, wherever its file is."""
        paths = [self._moved(site, path) for path in self.foreign_libraries.get(stem, ())]
        paths += [_join(site, path) for path in self.libraries.get(stem, ())]
        for path in filter(None, paths):
            import ctypes

            try:
                ctypes.CDLL(path, sys.getdlopenflags())
            except OSError as error:
                # A package's libraries are for what it may open later, which then fails by itself.
                soname = os.path.basename(path).replace(f".cu{self.major}.", ".", 1)
                if not stem.endswith("/__init__") or _is_on_system_path(soname):
                    raise ImportError(f"{name} needs {path}: {error}", name=name) from error

    def _find_file(self, site: str, stem: str) -> "str | None":
        installed = self.modules.get(stem)
        for root in self.whole:
            if stem.startswith(f"{root}/"):
                installed = f"{root}.cu{self.major}{stem[len(root) :]}"
        if installed is None:
            return None
        start = _join(site, installed)
        folder, _, base = start.rpartition(os.sep)
        if folder not in self._listings:
            self._listings[folder] = set(os.listdir(folder) if os.path.isdir(folder) else ())
        for suffix in (*EXTENSION_SUFFIXES, ".py", ".pyc"):
            if base + suffix in self._listings[folder]:
                return start + suffix
        if stem not in self.modules:
            return None
        raise ImportError(
            f"There is no {start}.* that this Python can import. Run:\n"
            f"  pip install --force-reinstall {self.project}"
        )

    def _moved(self, site: str, path: str) -> "str | None":
        """Where another merged wheel keeps this major's copy of `path`, if that has moved."""
        if os.path.exists(_join(site, path)):
            return None
        parts = path.split("/")
        for at, part in enumerate(parts):
            stem, dot, suffix = part.partition(".")
            labelled = f"{stem}.cu{self.major}{dot}{suffix}"
            candidate = os.path.join(site, *parts[:at], labelled, *parts[at + 1 :])
            if os.path.exists(candidate):
                return candidate
        return None


class Selector:
    def __init__(self, *builds: CudaBuild) -> None:
        self._project = builds[0].project
        self._builds = {build.major: build for build in builds}
        self._chosen: CudaBuild | None = None
        self._finders: dict[str, _Finders] = {}
        self._extensions: dict[str, ModuleType] = {}

    def build(self) -> CudaBuild:
        """The build to use, which is settled once."""
        # No lock: importing cuda.bindings under one could deadlock, and all threads agree.
        if self._chosen is None:
            self._chosen = self._choose()
        return self._chosen

    def include_folder(self) -> str:
        """The folder to give Cython, where the majors' `.pxd` files differ."""
        return os.path.join(os.path.dirname(__file__), "include", f"cu{self.build().major}")

    def load(self, stub: str, namespace: "dict[str, Any]") -> None:
        """Turn the running stub, whose path is `stub`, into the real module."""
        del namespace["TYPE_CHECKING"], namespace[__name__]
        site = namespace["__file__"]
        if not os.path.isabs(site):
            site = os.path.abspath(site)
        for _ in stub.split("/"):
            site = os.path.dirname(site)
        stem = stub.removesuffix(".py")
        name = getattr(namespace.get("__spec__"), "name", namespace["__name__"])

        build = self._build_for(site, stem)
        spec = build.find_spec(site, stem, name)
        if spec is None:
            raise ModuleNotFoundError(
                f"No module named {name!r} in the CUDA {build.major} build of {self._project}",
                name=name,
            )
        if isinstance(spec.loader, ExtensionFileLoader):
            self._load_extension(spec, namespace)
        else:
            build.load_libraries(site, stem, name)
            _describe(namespace, spec)
            exec(spec.loader.get_code(name), namespace)  # type: ignore[union-attr]

    def _build_for(self, site: str, stem: str) -> CudaBuild:
        try:
            build = self.build()
        except ImportError:
            # A module that is the same in all builds can do without. The next stub will raise.
            builds = list(self._builds.values())
            installed = builds[0].modules.get(stem) or ""
            if installed.endswith(".shared") and not any(stem in b.libraries for b in builds):
                return CudaBuild(self._project, 0, "", [], [], {stem: installed}, {}, {}, {})
            raise
        if build.folders and site not in self._finders:
            finders = _Finders(build, site)
            if self._finders.setdefault(site, finders) is finders:
                finders.install()
        return build

    def _load_extension(self, spec: "Any", namespace: "dict[str, Any]") -> None:
        name = spec.name
        if namespace["__name__"] == "__main__":
            raise ImportError(f"No code object available for {name}", name=name)
        module = self._extensions.get(name)
        if module is not None and module.__dict__ is namespace:  # importlib.reload
            _describe(namespace, spec)
            spec.loader.exec_module(module)
            return

        stub = sys.modules.get(name)
        if "__path__" not in namespace:  # other threads may be importing from a package already
            sys.modules.pop(name, None)
        spec._initializing = True  # makes other threads wait for the import lock, as usual
        try:
            module = sys.modules[name] = module_from_spec(spec)
            spec.loader.exec_module(module)
        except BaseException:
            sys.modules.pop(name, None)
            raise
        finally:
            spec._initializing = False
        module = self._extensions[name] = sys.modules[name]
        # Whoever already holds the stub, such as a thread that waited for it, goes on with it.
        if stub is not None and stub is not module and stub.__dict__ is namespace:
            stub.__class__ = _forwarding_to(module)
            for key, submodule in list(namespace.items()):
                if isinstance(submodule, type(sys)):
                    setattr(module, key, submodule)
        namespace.update(module.__dict__)

    def _choose(self) -> CudaBuild:
        version = self._bindings_version()
        override = os.environ.get(_OVERRIDE, "").strip()
        asked = _release(override.removeprefix("cu"))[:1]
        if override and not asked:
            raise self._error(f"{_OVERRIDE}={override} names no CUDA major")
        if version is None:
            if not override:
                raise self._error("cuda-bindings is not installed")
            if asked[0] not in self._builds:
                raise self._error(f"{_OVERRIDE} asks for CUDA {asked[0]}")
            return self._builds[asked[0]]

        release = _release(version)
        if not release or release[0] not in self._builds:
            raise self._error(f"the installed cuda-bindings is {version}")
        if override and asked != release[:1]:
            raise self._error(
                f"{_OVERRIDE}={override} contradicts the installed cuda-bindings {version}",
                "Unset it, or install cuda-bindings to match:",
            )
        build = self._builds[release[0]]
        if release < _release(build.floor):
            raise ImportError(
                f"The CUDA {build.major} build of {self._project} needs cuda-bindings "
                f"{build.floor} or newer, but {version} is installed. Run:\n"
                f"  {build.pip_command()}"
            )
        return build

    def _bindings_version(self) -> "str | None":
        try:
            import cuda.bindings  # noqa: F401
        except Exception as error:
            if isinstance(error, ModuleNotFoundError) and error.name in ("cuda", "cuda.bindings"):
                return None
            raise self._error(f"importing cuda.bindings failed ({error!r})") from error
        bindings = sys.modules["cuda.bindings"]
        if hasattr(bindings, "__version__"):
            return str(bindings.__version__)
        # An uninstall can leave the folder behind, which imports as an empty namespace.
        return "of unknown version" if getattr(bindings, "__file__", None) else None

    def _error(self, cause: str, advice: str = "Install the one for your CUDA:") -> ImportError:
        majors = " and ".join(map(str, self._builds))
        commands = "".join(f"\n  {build.pip_command()}" for build in self._builds.values())
        return ImportError(
            f"{self._project} has builds for CUDA {majors}, but {cause}. {advice}{commands}"
        )


class _LibrariesFirst(ExtensionFileLoader):
    prepare: "Callable[[], None]"

    def create_module(self, spec: ModuleSpec) -> "ModuleType":
        self.prepare()
        return super().create_module(spec)


class _Finders:
    """The path hook for one build's folders. It never claims a folder that others may share."""

    def __init__(self, build: CudaBuild, site: str) -> None:
        self.build = build
        self.site = site
        start = os.path.join(site, "")
        self._folders = {start + f.replace("/", os.sep): was for f, was in build.folders.items()}

    def install(self) -> None:
        sys.path_hooks.insert(0, self)
        for folder, original in self._folders.items():
            usual = sys.path_importer_cache.get(folder)
            if usual is not None:
                sys.path_importer_cache[folder] = _Finder(self, original, usual)

    def __call__(self, folder: str) -> "_Finder":
        if folder in self._folders:
            for hook in sys.path_hooks[sys.path_hooks.index(self) + 1 :]:
                try:
                    return _Finder(self, self._folders[folder], hook(folder))
                except ImportError:
                    continue
        raise ImportError("not a folder of this distribution", path=folder)


class _Finder:
    """A folder's usual finder, which sees one major's modules in place of the stubs."""

    def __init__(self, owner: _Finders, original: str, usual: "Any") -> None:
        self._build = owner.build
        self._site = owner.site
        self._original = original
        self._usual = usual
        # Other distributions install into the old folder of a package that was doubled.
        self._old = None if original in owner.build.folders else _join(owner.site, original)

    def find_spec(self, name: str, target: "ModuleType | None" = None) -> "ModuleSpec | None":
        stem = self._stem(tail := name.rpartition(".")[2])
        if stem in self._build.modules:
            return self._build.find_spec(self._site, stem, name)
        spec: ModuleSpec | None = self._usual.find_spec(name, target)
        if spec is None and self._old and f"{self._original}/{tail}" not in self._build.absent:
            import pkgutil

            spec = old.find_spec(name, target) if (old := pkgutil.get_importer(self._old)) else None
        return spec

    def iter_modules(self, prefix: str = "") -> "Iterator[tuple[str, bool]]":
        import pkgutil

        found = dict(pkgutil.iter_importer_modules(self._usual))  # type: ignore[attr-defined]
        for _, name, is_package in pkgutil.iter_modules([self._old] if self._old else []):
            if f"{self._original}/{name}" not in self._build.absent:
                found.setdefault(name, is_package)
        for name, is_package in found.items():
            if self._build.modules.get(self._stem(name), name) is not None:
                yield prefix + name, is_package

    def _stem(self, name: str) -> str:
        init = f"{self._original}/{name}/__init__"
        return init if init in self._build.modules else f"{self._original}/{name}"

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.__dict__.get("_usual"), name)


def _describe(namespace: "dict[str, Any]", spec: ModuleSpec) -> None:
    """Make the module that a stub runs in describe the file that `spec` found."""
    namespace.update(__file__=spec.origin, __loader__=spec.loader)
    if spec.cached is None:
        namespace.pop("__cached__", None)
    elif namespace.get("__cached__"):
        namespace["__cached__"] = spec.cached
    if "__path__" in namespace:
        namespace["__path__"] = spec.submodule_search_locations
    # The import system is still using the stub's spec, so that one has to change.
    running = namespace.get("__spec__")
    if running is not None:
        running.origin, running.loader, running.cached = spec.origin, spec.loader, spec.cached
        running.submodule_search_locations = spec.submodule_search_locations


def _forwarding_to(module: "ModuleType") -> "type[ModuleType]":
    methods = {
        "__getattribute__": lambda _, name: getattr(module, name),
        "__setattr__": lambda _, name, value: setattr(module, name, value),
        "__delattr__": lambda _, name: delattr(module, name),
        "__eq__": lambda stub, other: other is module or other is stub,
        "__hash__": lambda _: hash(module),
    }
    return type("module", (type(sys),), methods)


def _is_on_system_path(soname: str) -> bool:
    """Whether another library would stand in for `soname`. glibc names only one that it misses."""
    import ctypes

    try:
        ctypes.CDLL(soname, os.RTLD_NOLOAD)
    except OSError as error:
        return soname not in str(error)
    return False  # loaded already, so it would have been used without the merge too


def _release(version: str) -> "tuple[int, ...]":
    """`13.1rc1` and `13.1.0+site` give (13, 1, 0), and what is no version gives ()."""
    numbers = version[: len(version) - len(version.lstrip("0123456789."))]
    release = [int(part) for part in numbers.split(".") if part]
    return (*release, 0, 0)[: max(3, len(release))] if release else ()


def _join(site: str, path: str) -> str:
    return os.path.join(site, path.replace("/", os.sep))
