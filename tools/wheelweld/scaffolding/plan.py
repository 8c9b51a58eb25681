"""What `wheelweld init` has to write. Nothing here writes."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from wheelweld.config.project import Project
from wheelweld.git import git_root
from wheelweld.scaffolding import adoption, starters
from wheelweld.scaffolding.changes import Change, Outcome
from wheelweld.scaffolding.floors import with_floors
from wheelweld.scaffolding.requirement import installed_requirement, is_local
from wheelweld.sources.components import builds_per_major


def plan_setup(project: Project, requirement: Requirement | None, *, force: bool) -> list[Change]:
    """All that the repository lacks; with `force`, all that differs from a new set-up."""
    versions, notes = starters.starter_versions(project.packages), list[str]()
    if force or project.versions.file is None:
        versions, notes = with_floors(versions, project.packages)
        project = replace(project, versions=versions)
    else:  # only to tell whether the user's file is still the starter
        floors = {cuda.major: cuda.floor for cuda in project.versions.cuda}
        stated = (replace(cuda, floor=floors.get(cuda.major)) for cuda in versions.cuda)
        versions = replace(versions, cuda=tuple(stated))
    changes = [
        _starter(project.root / path, text, force)
        for path, text in starters.starter_files(versions).items()
    ]
    changes[0] = replace(changes[0], note="; ".join(notes))  # the versions file
    changes.append(_requirements_file(project.root, requirement, force))
    for package in project.packages:
        if adoption.uses_backend(package):
            changes += adoption.refresh(project, package, overwrite=force)
        elif builds_per_major(package):
            changes += adoption.adopt(project, package, overwrite=force)
    return changes


def plan_refresh(project: Project, *, overwrite: bool) -> list[Change]:
    """The generated parts alone, of the packages that use the back end."""
    return [
        change
        for package in filter(adoption.uses_backend, project.packages)
        for change in adoption.refresh(project, package, overwrite=overwrite)
    ]


def warnings_about(project: Project) -> Iterator[str]:
    """What is left for the user to put right, once init has written its files."""
    if b"wheelweld" not in (project.root / starters.NOXFILE).read_bytes():
        yield "for the nox sessions, call wheelweld.sessions.register() in your noxfile.py"
    if b"wheelweld" not in (project.root / starters.WORKFLOWS[0]).read_bytes():
        yield 'nightly.yml tests the artifact "wheels" of ci.yml: have your ci.yml upload one'
    if not project.packages:
        found = sorted(file.parent.name for file in project.root.glob("*/pyproject.toml"))
        yield (
            f"there is no package in {project.root}. List their folders in its pyproject.toml, as "
            f"[tool.wheelweld] packages = {json.dumps(found or ['libs/*'])}, and run init again"
        )
    if (top := git_root(project.root)) not in (None, project.root):
        yield f"GitHub reads workflows only from {top}/.github: run init in {top} to use them"
    for package in filter(builds_per_major, project.packages):
        for script in (package.path / "setup.py", package.path / "setup.cfg"):
            if script.is_file() and b"setup_requires" in script.read_bytes():
                yield f"{script}: the back end ignores setup_requires; use [build-system] requires"


def _starter(path: Path, text: str, force: bool) -> Change:
    if not path.is_file():
        return Change(path, Outcome.CREATED, text)
    if path.read_bytes().replace(b"\r\n", b"\n") == text.encode():
        return Change(path, Outcome.UNCHANGED)
    return Change(path, Outcome.REPLACED, text) if force else Change(path, Outcome.KEPT)


def _requirements_file(root: Path, given: Requirement | None, force: bool) -> Change:
    path = root / starters.REQUIREMENTS_FILE
    if path.is_file() and not force and given is None:
        return Change(path, Outcome.KEPT)
    requirement = given or installed_requirement()
    change = _starter(path, starters.requirements_file(requirement), force)
    if change.outcome is Outcome.KEPT:
        return replace(change, note="to use --requirement, delete this file first")
    if is_local(requirement):
        return replace(change, note=f"names {requirement.url}, which other machines cannot reach")
    return change
