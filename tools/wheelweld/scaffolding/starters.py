"""The files that init gives a repository to start from. From then on they are the user's."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import resources
from pathlib import Path

from packaging.requirements import Requirement

from wheelweld.config.project import Package, default_pythons
from wheelweld.config.versions import VERSIONS_FILE, Cuda, Versions, admits_python

NOXFILE = Path("noxfile.py")
REQUIREMENTS_FILE = Path("ci/wheelweld-requirements.txt")
WORKFLOWS = tuple(Path(f".github/workflows/{name}.yml") for name in ("ci", "nightly", "release"))
UPLOAD_SCRIPT = Path("ci/resume_upload.py")

# cuda-bindings has no wheels for it after these toolkits, and none at all for older Pythons.
_OLDEST_PYTHON = "3.10"
_ITS_TOOLKITS = {13: "13.4.3"}


def starter_versions(packages: Sequence[Package]) -> Versions:
    """The defaults, for the Pythons that `requires-python` admits."""
    pythons, majors = default_pythons(packages), Versions.cuda
    ranges = [package.requires_python for package in packages]
    if ranges and all(stated and admits_python(stated, _OLDEST_PYTHON) for stated in ranges):
        pythons = (_OLDEST_PYTHON, *pythons)
        majors = tuple(replace(c, toolkit=_ITS_TOOLKITS.get(c.major, c.toolkit)) for c in majors)
    return Versions(majors, pythons)


def starter_files(versions: Versions) -> dict[Path, str]:
    """All but the versions file are the same in every repository."""
    copied = (Path("ci/test-matrix.yml"), *WORKFLOWS)
    return {
        VERSIONS_FILE: _versions(versions),
        **{path: _template(path.name) for path in copied},
        UPLOAD_SCRIPT: resources.files(__package__).joinpath(UPLOAD_SCRIPT.name).read_text("utf-8"),
        NOXFILE: _template("noxfile.py.in"),
    }


def requirements_file(requirement: Requirement) -> str:
    """The one starter with the user's text in it, which pip alone reads."""
    extended = Requirement(str(requirement))
    extended.extras = {*requirement.extras, "nox", "release"}
    return f"# The wheelweld that noxfile.py and the workflows install.\n{extended}\n"


def _versions(versions: Versions) -> str:
    lines = [
        "# What is built. After a change to `cuda`, run `wheelweld init --refresh`.",
        "cuda:",
        "  # A bindings-floor is the oldest cuda-bindings that a build may run with.",
        *map(_major, versions.cuda),
        "",
        *[f"# cuda-bindings for a later toolkit has no wheels for Python {_OLDEST_PYTHON}."]
        * (_OLDEST_PYTHON in versions.pythons),
        f"python: [{', '.join(versions.pythons)}]",
        "",
        f"platforms: [{', '.join(versions.platforms)}]",
    ]
    return "\n".join(lines) + "\n"


def _major(cuda: Cuda) -> str:
    floor = f", bindings-floor: {cuda.floor}" if cuda.floor else ""
    return f"  {cuda.major}: {{ toolkit: {cuda.toolkit}{floor} }}"


def _template(name: str) -> str:
    return resources.files(__package__).joinpath("templates", name).read_text(encoding="utf-8")
