"""Virtual environments, made and filled by uv."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from wheelweld.environments.pythons import Python
from wheelweld.environments.uv import run_uv
from wheelweld.files import remove_tree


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
        pattern = "Lib/site-packages" if os.name == "nt" else "lib/*/site-packages"
        return next(self.path.glob(pattern))

    def install(
        self,
        requirements: Iterable[str],
        *options: str | Path,
        purpose: str,
        for_build: bool = False,
    ) -> None:
        """`options` go to `uv pip install`. The rest is as for `run_uv`."""
        run_uv(
            *("pip", "install", "--python", self.python, *options, "--", *requirements),
            purpose=purpose,
            for_build=for_build,
        )

    def installed(self) -> dict[str, str]:
        """The version of each distribution, by its normalised name."""
        stems = (path.stem for path in self.site_packages.glob("*.dist-info"))
        pairs = (stem.rsplit("-", 1) for stem in stems)
        return dict(sorted((canonicalize_name(name), version) for name, version in pairs))

    def variables(self) -> dict[str, str]:
        """This process's environment variables, as they are with the environment activated."""
        kept = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONHOME")}
        search_path = os.pathsep.join([str(self.scripts), kept.get("PATH", os.defpath)])
        return kept | {"VIRTUAL_ENV": str(self.path), "PATH": search_path}


def pinned_by_file(wheel: Path, extras: Iterable[str] = ()) -> str:
    """A requirement that only this very wheel meets, whatever the index offers."""
    name = canonicalize_name(wheel.name.split("-")[0])
    bracket = f"[{','.join(extras)}]" if extras else ""
    return f"{name}{bracket} @ {wheel.resolve().as_uri()}"
