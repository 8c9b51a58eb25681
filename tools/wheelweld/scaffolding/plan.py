"""What `wheelweld init` has to write. Nothing here writes."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from wheelweld import __version__
from wheelweld.config.project import Project
from wheelweld.config.versions import VERSIONS_FILE
from wheelweld.git import git_root
from wheelweld.scaffolding import adoption, starters
from wheelweld.scaffolding.changes import Change, Outcome
from wheelweld.scaffolding.floors import with_floors
from wheelweld.scaffolding.requirement import (
    REQUIREMENTS_FILE,
    move_pin,
    new_pin,
    newer_wheelweld_error,
)
from wheelweld.scaffolding.starters import Script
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
    changes = []
    for path, text in (starters.settings_files(versions) | starters.scripts()).items():
        note = "; ".join(notes) if path == VERSIONS_FILE else ""
        changes.append(replace(_starter(project.root / path, text, force), note=note))
    changes.append(_requirements_file(project.root, requirement, force))
    for package in project.packages:
        if adoption.uses_backend(package):
            changes += adoption.refresh(project, package, overwrite=force)
        elif builds_per_major(package) and not package.is_the_bindings:  # it has but one major
            changes += adoption.adopt(project, package, overwrite=force)
    return changes


def plan_generated(project: Project, *, overwrite: bool) -> list[Change]:
    """The generated parts alone, of the packages that use the build backend."""
    return [
        change
        for package in filter(adoption.uses_backend, project.packages)
        for change in adoption.refresh(project, package, overwrite=overwrite)
    ]


def plan_refresh(project: Project, requirement: Requirement | None) -> list[Change]:
    """Upgrade the generated parts, the scripts that the user never edited, and the pin."""
    root, templates = project.root, starters.scripts()
    present = {path: _text_of(root / path) for path in templates if (root / path).is_file()}
    # A ci.yml or a noxfile that does not mention wheelweld is none of init's.
    ours = {path: text for path, text in present.items() if "wheelweld" in text}
    if requirement is None:
        _refuse_downgrade(root, ours)
    changes = [_refresh_script(root / path, text, templates[path]) for path, text in ours.items()]

    # A script that the user deleted stays deleted, unless another cannot run without it.
    texts = [change.text or text for change, text in zip(changes, ours.values(), strict=True)]
    upload = starters.UPLOAD_SCRIPT
    if upload not in present and any(upload.as_posix() in text for text in texts):
        changes.append(Change(root / upload, Outcome.CREATED, templates[upload]))
    if (root / REQUIREMENTS_FILE).is_file():
        changes.append(move_pin(root, requirement))
    elif requirement or any(REQUIREMENTS_FILE.as_posix() in text for text in texts):
        changes.append(new_pin(root, requirement))
    return changes + plan_generated(project, overwrite=True)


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
                yield f"{script}: the backend ignores setup_requires; use [build-system] requires"


def _starter(path: Path, text: str, force: bool) -> Change:
    if not path.is_file():
        return Change(path, Outcome.CREATED, text)
    if Script.parse(_text_of(path)).digest == Script.parse(text).digest:
        return Change(path, Outcome.UNCHANGED)
    return Change(path, Outcome.REPLACED, text) if force else Change(path, Outcome.KEPT)


def _requirements_file(root: Path, given: Requirement | None, force: bool) -> Change:
    path = root / REQUIREMENTS_FILE
    if path.is_file() and not force and given is None:
        return Change(path, Outcome.KEPT)
    new = new_pin(root, given)
    change = _starter(path, new.text or "", force)
    if change.outcome is Outcome.KEPT:
        return replace(change, note="to move the pin, give --requirement with --refresh")
    return replace(change, note=new.note)


def _refresh_script(path: Path, text: str, template: str) -> Change:
    found, current = Script.parse(text), Script.parse(template)
    is_current = found.digest == current.digest
    if is_current and found.written_by and not found.is_edited:
        return Change(path, Outcome.UNCHANGED)
    if is_current or not found.is_edited:  # a current one only gets its header
        newline = "\r\n" if "\r\n" in text else "\n"
        return Change(path, Outcome.REPLACED, template.replace("\n", newline))
    if found.template_digest == current.digest:
        return Change(path, Outcome.KEPT, note="edited")
    note = "edited, so not updated; to get the current one, move it away and run `wheelweld init`"
    return Change(path, Outcome.KEPT, note=note)


def _refuse_downgrade(root: Path, scripts: dict[Path, str]) -> None:
    running = Version(Version(__version__).base_version)
    for path, text in scripts.items():
        written_by = Script.parse(text).written_by
        if written_by and written_by > running:
            raise newer_wheelweld_error(f"wheelweld {written_by} wrote it", root / path)


def _text_of(path: Path) -> str:
    """With its own line endings. What is not UTF-8 is no template, and only has to differ."""
    return path.read_bytes().decode(errors="replace")
