"""The files that init gives a repository to start from. From then on they are the user's."""

from dataclasses import replace
from importlib import resources
from pathlib import Path

from packaging.requirements import Requirement

from wheelweld.config.versions import VERSIONS_FILE, Versions
from wheelweld.cuda.bindings import floor_of

NOXFILE = Path("noxfile.py")
REQUIREMENTS_FILE = Path("ci/wheelweld-requirements.txt")
WORKFLOWS = tuple(Path(f".github/workflows/{name}.yml") for name in ("ci", "nightly", "release"))
VERSIONS = Versions(tuple(replace(cuda, floor=floor_of(cuda)) for cuda in Versions.cuda))


def fixed_starters() -> dict[Path, str]:
    """Those that are the same in every repository."""
    copied = (Path("ci/test-matrix.yml"), *WORKFLOWS)
    return {
        VERSIONS_FILE: _versions(VERSIONS),
        **{path: _template(path.name) for path in copied},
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
        "  # A floor is the oldest cuda-bindings that a build may run with.",
        *(
            f"  {cuda.major}: {{ toolkit: {cuda.toolkit}, bindings-floor: {cuda.floor} }}"
            for cuda in versions.cuda
        ),
        "",
        f"python: [{', '.join(versions.pythons)}]",
        "",
        f"platforms: [{', '.join(versions.platforms)}]",
    ]
    return "\n".join(lines) + "\n"


def _template(name: str) -> str:
    return resources.files(__package__).joinpath("templates", name).read_text(encoding="utf-8")
