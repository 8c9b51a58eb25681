"""The starter files that init writes, and how to tell later whether the user has edited one.

The versions file and the test matrix are settings, which no upgrade touches. The others are
scripts. A script's first line holds a digest of the rest, so that any later release can tell that
it is unedited, without knowing the template that it was written from.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path

from packaging.version import Version

from wheelweld import __version__
from wheelweld.config.project import Package, default_pythons
from wheelweld.config.versions import VERSIONS_FILE, Cuda, Versions, admits_python

NOXFILE = Path("noxfile.py")
WORKFLOWS = tuple(Path(f".github/workflows/{name}.yml") for name in ("ci", "nightly", "release"))
UPLOAD_SCRIPT = Path("ci/resume_upload.py")
_MATRIX_FILE = Path("ci/test-matrix.yml")

# cuda-bindings has no wheels for it after these toolkits, and none at all for older Pythons.
_OLDEST_PYTHON = "3.10"
_ITS_TOOLKITS = {13: "13.4.3"}

_HEADER = "# From wheelweld {} (sha256 {}). `init --refresh` updates it unless you edit it.\n"
_HEADER_PATTERN = re.compile(
    r"^# From wheelweld (\d+(?:\.\d+)*)\S* \(sha256 ([0-9a-f]+)\).*\n", re.MULTILINE
)
# The two releases before 0.2.0 wrote no header. No later one needs an entry.
_DIGESTS_WITHOUT_HEADER = {
    "72a049e3939a",  # ci.yml of 926991e
    "e547a2e2c330",  # nightly.yml of 926991e
    "60e25ef7e6d0",  # release.yml of 926991e
    "48b88b101176",  # noxfile.py of 926991e and b18d13e
    "0cdd48ec2116",  # ci.yml of b18d13e
    "64ff91d787bd",  # nightly.yml of b18d13e
    "d58df0632c2e",  # release.yml of b18d13e
    "563eff1d345f",  # resume_upload.py of b18d13e
}


@dataclass(frozen=True)
class Script:
    """A workflow, the noxfile or the upload script."""

    digest: str  # of its text without the header
    template_digest: str | None = None  # the digest that it had when it was written
    written_by: Version | None = None

    @classmethod
    def parse(cls, text: str) -> "Script":
        text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        if header := _HEADER_PATTERN.search(text):
            body = text[: header.start()] + text[header.end() :]
            return cls(_digest(body), header[2], Version(header[1]))
        digest = _digest(text)
        return cls(digest, digest if digest in _DIGESTS_WITHOUT_HEADER else None)

    @property
    def is_edited(self) -> bool:
        return self.digest != self.template_digest


def scripts() -> dict[Path, str]:
    """They are the same in every repository."""
    bodies = {path: _resource(f"templates/{path.name}") for path in WORKFLOWS}
    bodies[UPLOAD_SCRIPT] = _resource(UPLOAD_SCRIPT.name)
    bodies[NOXFILE] = _resource("templates/noxfile.py.in")
    return {
        path: _HEADER.format(__version__, _digest(body)) + body for path, body in bodies.items()
    }


def settings_files(versions: Versions) -> dict[Path, str]:
    return {
        VERSIONS_FILE: _versions_file(versions),
        _MATRIX_FILE: _resource(f"templates/{_MATRIX_FILE.name}"),
    }


def starter_versions(packages: Sequence[Package]) -> Versions:
    """The defaults, for the Pythons that `requires-python` admits."""
    pythons, majors = default_pythons(packages), Versions.cuda
    ranges = [package.requires_python for package in packages]
    if ranges and all(stated and admits_python(stated, _OLDEST_PYTHON) for stated in ranges):
        pythons = (_OLDEST_PYTHON, *pythons)
        majors = tuple(replace(c, toolkit=_ITS_TOOLKITS.get(c.major, c.toolkit)) for c in majors)
    for bindings in (package for package in packages if package.is_the_bindings):
        majors = tuple(_for_own_bindings(cuda, bindings) for cuda in majors)
    return Versions(majors, pythons)


def _for_own_bindings(cuda: Cuda, bindings: Package) -> Cuda:
    """Where the checkout has the bindings, the toolkit must be of their minor."""
    if not bindings.serves(cuda.variant):
        return cuda
    (default,) = (usual for usual in Versions.cuda if usual.major == cuda.major)
    written = str(bindings.pyproject.get("project", {}).get("version", ""))
    minor = re.match(rf"{cuda.major}\.\d+", written)
    return (
        replace(cuda, toolkit=minor[0]) if minor and minor[0] != default.minor_release else default
    )


def _versions_file(versions: Versions) -> str:
    lines = [
        "# What is built. After a change to `cuda`, run `wheelweld init --refresh`.",
        "cuda:",
        "  # A bindings-floor is the oldest cuda-bindings that a build may run with.",
        *map(_cuda_entry, versions.cuda),
        "",
    ]
    if _OLDEST_PYTHON in versions.pythons:
        lines.append(
            f"# cuda-bindings for a later toolkit has no wheels for Python {_OLDEST_PYTHON}."
        )
    lines += [
        f"python: [{', '.join(versions.pythons)}]",
        "",
        f"platforms: [{', '.join(versions.platforms)}]",
    ]
    return "\n".join(lines) + "\n"


def _cuda_entry(cuda: Cuda) -> str:
    floor = f", bindings-floor: {cuda.floor}" if cuda.floor else ""
    return f"  {cuda.major}: {{ toolkit: {cuda.toolkit}{floor} }}"


def _resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return hashlib.sha256(text.rstrip().encode()).hexdigest()[:12]
