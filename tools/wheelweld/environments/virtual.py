"""Virtual environments, made and filled by uv."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from packaging.utils import canonicalize_name

from wheelweld.environments.cache import cache_folder, entry_name, mark_used, try_lock
from wheelweld.environments.index_settings import path_of
from wheelweld.environments.installing import distribution_name, install_into
from wheelweld.environments.pythons import Python
from wheelweld.environments.uv import UnresolvableError, run_uv
from wheelweld.files import remove_tree
from wheelweld.memos import cache_key

_SITE_PACKAGES = "Lib/site-packages" if os.name == "nt" else "lib/*/site-packages"


@dataclass(frozen=True)
class Environment:
    path: Path

    @classmethod
    def create(cls, path: Path, python: Python) -> "Environment":
        """An empty environment, in place of whatever was at `path`."""
        remove_tree(path)
        run_uv(
            *("venv", "--no-project", "--python", python.base, path),
            purpose=f"make an environment of Python {python.version}",
        )
        return cls(path)

    @property
    def scripts(self) -> Path:
        return self.path / ("Scripts" if os.name == "nt" else "bin")

    @property
    def python(self) -> Path:
        return self.scripts / ("python.exe" if os.name == "nt" else "python")

    @property
    def site_packages(self) -> Path:
        return next(self.path.glob(_SITE_PACKAGES))

    @property
    def python_version(self) -> str:
        """As in 3.13 or 3.14t."""
        settings = (self.path / "pyvenv.cfg").read_text(encoding="utf-8")
        version: str = re.findall(r"(?m)^version(?:_info)? = (\d+\.\d+)", settings)[0]
        return f"{version}t" if any(self.scripts.glob(f"python{version}t*")) else version

    def exists(self) -> bool:
        return self.python.exists() and any(self.path.glob(_SITE_PACKAGES))

    def install(
        self,
        requirements: Iterable[str],
        *options: str | Path,
        purpose: str,
        for_build: bool = False,
    ) -> None:
        """`options` go to `uv pip install`. The rest is as for `run_uv`."""
        install_into(
            self.python,
            self.site_packages,
            list(requirements),
            list(map(str, options)),
            purpose=purpose,
            for_build=for_build,
        )

    def installed(self) -> dict[str, str]:
        """The version of each distribution, by its normalised name."""
        stems = (path.stem for path in self.site_packages.glob("*.dist-info"))
        pairs = (stem.rsplit("-", 1) for stem in stems)
        return dict(sorted((canonicalize_name(name), version) for name, version in pairs))

    def file_states(self) -> dict[str, list[int]]:
        """The size and date of each file, but for those that change with use."""
        found = {}
        for folder, folders, names in os.walk(self.path):
            folders[:] = [name for name in folders if name != "__pycache__"]
            for name in set(names) - {".lock"}:
                status = os.lstat(path := os.path.join(folder, name))
                found[path] = [status.st_size, status.st_mtime_ns]
        return found

    def variables(self) -> dict[str, str]:
        """This process's environment variables, as they are with the environment activated."""
        inherited = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONHOME")}
        search_path = os.pathsep.join([str(self.scripts), inherited.get("PATH", os.defpath)])
        return inherited | {"VIRTUAL_ENV": str(self.path), "PATH": search_path}


@contextmanager
def temporary_environment(python: Python) -> Iterator[Environment]:
    """An empty environment for the `with` block."""
    with temporary_entry(python) as entry:
        yield Environment.create(entry, python)


@contextmanager
def temporary_entry(python: Python) -> Iterator[Path]:
    """A path at or under which to make an environment. Nothing is there before or after the block.

    It is used again, since uv's cache keeps a file for good for each environment that it has seen.
    """
    stem = f"{python.tag}-{cache_key(python.base)[:6]}"
    for number in count():
        entry = cache_folder("temporary") / entry_name(f"{stem}-{number}")
        mark_used(entry)
        with try_lock(entry) as is_held:
            if is_held:
                try:
                    remove_tree(entry)
                    yield entry
                finally:
                    with suppress(OSError):  # a program may still have a file open
                        remove_tree(entry)
                return


def path_requirements(environment: Environment) -> dict[str, Path]:
    """The archive, folder or repository of this machine that each distribution came from, by name.

    Those can change under the same name and version.
    """
    found = {}
    for record in environment.path.glob(f"{_SITE_PACKAGES}/*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):  # a damaged one
            url = json.loads(record.read_bytes())["url"]
            if url.startswith("file:"):
                found[distribution_name(record.parent)] = path_of(url)
    return found


def pinned_by_file(wheel: Path, extras: Iterable[str] = ()) -> str:
    """A requirement that only this very wheel meets, whatever the index offers."""
    name = canonicalize_name(wheel.name.split("-")[0])
    bracket = f"[{','.join(extras)}]" if extras else ""
    return f"{name}{bracket} @ {wheel.resolve().as_uri()}"


@contextmanager
def naming_local_wheels(wheels: Iterable[Path]) -> Iterator[None]:
    """uv speaks of a wheel that is pinned by file as if the index had no other release of it."""
    try:
        yield
    except UnresolvableError as error:
        said = error.cause.partition("\n")[2]
        for wheel in wheels:
            name, version = canonicalize_name(wheel.name.split("-")[0]), wheel.name.split("-")[1]
            # As the subject of a range, that is: a wheel's own needs are no fault of its version.
            if re.search(rf"(depends\s+on|require|and)\s+{name}(\[\S*\])?[<>=!~]", said):
                error.cause += (
                    f"\n  {name} is this project's own, at {version}, and not the index's"
                )
                error.fix = (
                    f"make that requirement admit {version}; or, if {name} does not serve this "
                    "CUDA major, list those that it does as cuda-majors in its [tool.wheelweld]"
                )
                if ".dev" in version:
                    error.fix += ". If its version comes from git, fetch or make its latest tag"
        raise
