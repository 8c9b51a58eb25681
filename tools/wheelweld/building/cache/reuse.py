"""Building one wheel or sdist, or finding that the kept one is still right."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from wheelweld import __version__
from wheelweld.building import guards
from wheelweld.building.cache.environment import BuildEnvironment, steps_digest
from wheelweld.building.cache.journal import Journal
from wheelweld.building.cache.receipt import Inputs, Record, digest_of
from wheelweld.building.cache.slot import Slot
from wheelweld.building.request import Request
from wheelweld.building.steps.budget import wait_until_idle
from wheelweld.building.variables import final_compile_flags, inherited_variables
from wheelweld.console import Progress
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.environments.cache import locked
from wheelweld.environments.uv import resolver_settings
from wheelweld.files import copy_into, remove_tree, sha256


@dataclass(frozen=True)
class Artifact:
    path: Path
    requirements: dict[str, str]  # the version of each build requirement
    reason: str | None  # why the back end ran, if it did
    steps_run: Counter[str]  # by kind: cython, compile, link


def build_artifact(request: Request, output_dir: Path, progress: Progress) -> Artifact:
    slot = Slot.of(request)
    with locked(
        slot.path, lambda: progress.note(f"{request.label}: waiting for another build of it")
    ):
        wait_until_idle(str(slot.busy))
        kept = BuildEnvironment(request, slot)
        inputs = _given_inputs(request, slot)
        record = Record.read(slot.record)
        reason = _reason(request, slot, record, inputs | _installed_inputs(kept))
        steps_run = Counter[str]()
        if reason or record is None:
            with progress.task(f"{request.label}: {reason}"):
                record, steps_run = _build(request, slot, kept, inputs, progress)
        else:
            progress.note(f"{request.label}: up to date")
        # Copied under the lock: another run may rebuild the slot the moment that it is free.
        path = copy_into(Path(record.artifact), output_dir)
        return Artifact(path, kept.environment.installed(), reason, steps_run)


def _reason(request: Request, slot: Slot, record: Record | None, inputs: Inputs) -> str | None:
    if record is None:
        return "the last build did not finish" if slot.log.exists() else "first build"
    return record.why_stale(inputs) or ("--refresh was given" if request.refresh else None)


def _build(
    request: Request, slot: Slot, kept: BuildEnvironment, inputs: Inputs, progress: Progress
) -> tuple[Record, Counter[str]]:
    from wheelweld.building.backend import Backend  # `build` is slow to import

    slot.record.unlink(missing_ok=True)
    remove_tree(slot.scratch)
    slot.scratch.mkdir(parents=True)
    slot.log.write_bytes(b"")
    artifact = Backend(request, slot, kept).build(inputs)
    journal = Journal.read(slot)
    if request.toolkit:
        guards.check_files_read(request.toolkit, journal.files_read())
    for warning in guards.check_contents(request, artifact) if artifact.suffix == ".whl" else ():
        progress.note(f"{request.label}: {warning}")
    journal.prune()
    inputs = inputs | _installed_inputs(kept)
    record = Record(inputs, journal.outside_dependencies(), str(artifact), sha256(artifact))
    record.write(slot.record)
    return record, journal.really_run()


def _given_inputs(request: Request, slot: Slot) -> Inputs:
    tools = {
        "wheelweld": (__version__, steps_digest()),
        "Python": (request.python.build, request.python.base),
        "the compiler": request.compiler,
        "the toolkit": request.toolkit and _toolkit_identity(request.toolkit),
        "--debug-info": final_compile_flags(request, slot),
        "the index or constraints": resolver_settings(),
    }
    return {
        "files": request.snapshot.by_name(),
        "variables": {f"${name}": digest_of(text) for name, text in inherited_variables().items()},
        "tools": {name: digest_of(value) for name, value in tools.items()},
        "history": {"the git history": digest_of(request.snapshot.git_facts())},
    }


def _installed_inputs(kept: BuildEnvironment) -> Inputs:
    return {"siblings": kept.siblings_in_use(), "requirements": kept.contents()}


def _toolkit_identity(toolkit: Toolkit) -> list[object]:
    """For back ends whose compilers do not report what they read: an update changes the dates."""
    folders = toolkit.include_dirs + toolkit.library_dirs
    files = sorted(file for folder in folders for file in folder.iterdir() if file.is_file())
    listing = [(file, (status := file.stat()).st_size, status.st_mtime_ns) for file in files]
    return [sha256(toolkit.root / "include/cuda.h"), listing]
