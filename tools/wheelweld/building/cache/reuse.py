"""Building one wheel or sdist, or finding that the kept one is still right."""

import json
import os
import time
from collections import Counter
from pathlib import Path

from wheelweld import __version__
from wheelweld.building.builder import Artifact
from wheelweld.building.cache.environment import BuildEnvironment, steps_digest
from wheelweld.building.cache.journal import Journal
from wheelweld.building.cache.patching import Made, NeedsBackEndError, patch
from wheelweld.building.cache.plan import Plan
from wheelweld.building.cache.question import Question
from wheelweld.building.cache.receipt import Inputs, Receipt, digest_of
from wheelweld.building.cache.slot import Slot
from wheelweld.building.compile_commands import enter_calls
from wheelweld.building.guards import was_compiled_unseen
from wheelweld.building.host.context import BuildContext
from wheelweld.building.host.request import HostRequest
from wheelweld.building.host.variables import final_compile_flags, inherited_variables
from wheelweld.building.host.warming import warm_up
from wheelweld.building.steps.budget import wait_until_idle
from wheelweld.building.steps.dependencies import file_digest
from wheelweld.building.steps.notes import MODIFIED_FILES
from wheelweld.building.steps.releases import cuda_releases
from wheelweld.console import Progress
from wheelweld.environments.cache import locked
from wheelweld.environments.uv import resolver_settings
from wheelweld.files import link_or_copy, remove_tree, sha256, write_text


def build_or_reuse(request: HostRequest, output_dir: Path, progress: Progress) -> Artifact:
    slot = Slot.of(request)
    with locked(
        slot.path, lambda: progress.note(f"{request.label}: waiting for another build of it")
    ):
        wait_until_idle(str(slot.busy))
        kept = BuildEnvironment(request, slot)
        inputs = _given_inputs(request, slot)
        receipt = Receipt.read(slot.receipt)
        reason = _reason(request, slot, receipt, inputs | _installed_inputs(kept))
        context, steps_run = BuildContext(request, slot, kept), Counter[str]()
        if reason or receipt is None:
            with progress.task(f"{request.label}: {reason}"):
                receipt, steps_run = _make(context, receipt, inputs)
                receipt.write(slot.receipt)
        else:
            progress.note(f"{request.label}: up to date")
        if request.database and slot.compiles.exists():
            snapshot, name = request.snapshot, request.spec.package.name
            enter_calls(request.database, name, slot.compiles, snapshot, slot.source)
        if request.workers:
            warm_up(context, receipt)
        # Under the lock: another run may rebuild the slot the moment that it is free.
        path = output_dir / Path(receipt.artifact).name
        output_dir.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        link_or_copy(receipt.artifact, path)
        # What Python would compile with stands in the stamp only if no compile was seen.
        compiler = {"compiler": request.compiler.name} if request.compiler else {}
        built_with = kept.environment.installed() | compiler
        return Artifact(path, built_with, receipt.toolchain, reason, steps_run)


def _reason(
    request: HostRequest, slot: Slot, receipt: Receipt | None, inputs: Inputs
) -> str | None:
    if receipt is None:
        return "the last build did not finish" if slot.log.exists() else "first build"
    if request.version:
        return f"another major has the version {request.version}"
    if request.options.for_release:  # or parts with caches of different ages would differ
        return "a release resolves its requirements anew"
    return receipt.why_stale(inputs) or ("--refresh was given" if request.options.refresh else None)


def _make(context: BuildContext, receipt: Receipt | None, inputs: Inputs) -> Made:
    request = context.request
    if not receipt or request.version or request.options.for_release or request.options.refresh:
        return _build(context, inputs)
    try:
        return patch(context, receipt, inputs | _installed_inputs(context.kept))
    except NeedsBackEndError as reason:
        heading = f"The back end runs, as {reason}\n"
    return _build(context, inputs, heading)


def _build(context: BuildContext, inputs: Inputs, heading: str = "") -> Made:
    from wheelweld.building.host.backend import Backend  # `build` is slow to import

    request, slot, kept = context.request, context.slot, context.kept
    slot.receipt.unlink(missing_ok=True)
    context.empty_scratch()
    for folder in [slot.steps, slot.translations] * request.options.refresh:
        remove_tree(folder)
    slot.log.write_bytes(os.fsencode(heading))
    backend, question = Backend(context), Question.kept_in(slot.question)
    backend.prepare(question, inputs)
    started, installed = time.time_ns(), _installed_inputs(kept)
    artifact = backend.build()

    journal = Journal.read(slot.journal, slot.steps)
    outside = journal.outside(slot.own_folders, question.read, started)
    toolchain = journal.toolchain()
    toolchain.releases.update(cuda_releases(_stray_headers(slot)))
    unseen = [
        *journal.unseen,
        *(f"took {name} from a folder" for name, path in kept.by_path().items() if path.is_dir()),
        *["made binaries with no compile seen"] * was_compiled_unseen(artifact, toolchain),
    ]
    journal.prune()
    if compiles := [step.recipe for step in journal.last_copy().steps if step.kind == "compile"]:
        write_text(slot.compiles, json.dumps(compiles))
    # Only then is a stamp added, which gives a patched wheel the order and dates of a built one.
    if request.toolkit and not unseen and os.name != "nt":
        sources = request.snapshot.files_in(slot.source)
        if plan := Plan.of(journal, slot.own_prefixes, sources, question.touched):
            plan.write(slot.plan)
    receipt = Receipt(
        inputs | installed, outside, unseen, toolchain, str(artifact), sha256(artifact)
    )
    return receipt, journal.really_run()


def _stray_headers(slot: Slot) -> list[str]:
    rules = os.fsdecode(slot.stray_rules.read_bytes()) if slot.stray_rules.exists() else ""
    return [word for word in rules.split() if os.path.isabs(word)]


def _given_inputs(request: HostRequest, slot: Slot) -> Inputs:
    tools = {
        "wheelweld": (__version__, steps_digest()),
        "Python": (request.python.build, request.python.base),
        "the compiler": request.compiler,
        "the toolkit": request.toolkit,
        "the architectures or nvcc's compiler": request.kernels,
        "the major's own settings": request.spec.settings,
        "--debug-info": final_compile_flags(request, slot),
        "the compiler cache": request.precompiles,
        "the index or constraints": resolver_settings(),
    }
    return {
        "files": request.snapshot.by_name(),
        "variables": {f"${name}": digest_of(text) for name, text in inherited_variables().items()},
        "tools": {name: digest_of(value) for name, value in tools.items()},
        "history": {"the git history": digest_of(request.snapshot.git_facts())},
        MODIFIED_FILES: {"the git history": digest_of(request.snapshot.modified_files())},
    }


def _installed_inputs(kept: BuildEnvironment) -> Inputs:
    return {
        "siblings": kept.siblings_in_use(),
        "requirements": kept.contents(),
        "archives": {str(path): file_digest(str(path)) for path in kept.by_path().values()},
    }
