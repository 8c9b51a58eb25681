"""What every process of one build is started with."""

import json
import os
from contextlib import AbstractContextManager
from functools import cached_property

from wheelweld.building.cache.environment import BuildEnvironment, steps_digest
from wheelweld.building.cache.journal import Journal
from wheelweld.building.cache.receipt import digest_of
from wheelweld.building.cache.slot import Slot
from wheelweld.building.diagnosis import build_failure
from wheelweld.building.guards import check_nvcc
from wheelweld.building.host.compiler import find_launcher
from wheelweld.building.host.request import HostRequest
from wheelweld.building.host.shims import through_shims
from wheelweld.building.host.variables import build_variables, final_compile_flags
from wheelweld.building.host.workers import Launch, Worker, worker_for
from wheelweld.building.steps.settings import Settings
from wheelweld.environments.cache import made_once
from wheelweld.errors import WheelweldError
from wheelweld.files import remove_tree, write_text


class BuildContext:
    def __init__(self, request: HostRequest, slot: Slot, kept: BuildEnvironment) -> None:
        self.request = request
        self.slot = slot
        self.kept = kept

    @cached_property
    def variables(self) -> dict[str, str]:
        """First asked for when the environment is there, since the shims lead into it."""
        variables = build_variables(self.request, self.slot, self.kept.environment)
        check_nvcc(self.request, variables)
        if os.name == "nt":
            return variables
        return through_shims(variables, self.slot, self.kept.environment)

    def empty_scratch(self) -> None:
        remove_tree(self.slot.scratch)
        self.slot.temporary.mkdir(parents=True)
        for name in ("variables", "_list_of_copied_files"):  # they name files that they wrote there
            vars(self).pop(name, None)

    def step_settings(self, *own_folders: str) -> Settings:
        request, slot = self.request, self.slot
        scripts, precompiles = request.snapshot.script_digests(), request.precompiles
        return Settings(
            store=str(slot.steps),
            journal=str(slot.journal),
            busy=str(slot.busy),
            shims=str(slot.shims),
            tokens=[str(token) for token in request.tokens],
            own_folders=[str(slot.path), *own_folders],
            cython_salt=digest_of(steps_digest(), self.kept.cython_digest(), scripts),
            compiler_salt=digest_of(steps_digest(), request.compiler),
            compile_flags=final_compile_flags(request, slot),
            launcher=[] if precompiles else find_launcher(),
            home=str(slot.path),
            shared=str(made_once(slot.translations, lambda _: None)) if request.toolkit else "",
            precompiled=str(slot.precompiled) * precompiles,
            copied_files=self._list_of_copied_files if request.debug_info else "",
        )

    def worker(self) -> AbstractContextManager[Worker]:
        # Each order brings its own settings; these are for the worker's start alone.
        settings = self.step_settings()._replace(tokens=[], cython_salt="")
        launch = Launch(
            self.kept.environment.python, self.kept.identity(), self.variables, settings
        )
        return worker_for(launch, self.request.workers)

    def failure(self, output: str) -> WheelweldError:
        failed = Journal.read(self.slot.journal, self.slot.steps).failed
        copy = self.request.snapshot.package_in(self.slot.source)
        return build_failure(self.request, output, self.slot.log, copy, failed)

    @cached_property
    def _list_of_copied_files(self) -> str:
        file, source = self.slot.scratch / "copied.json", self.slot.source
        write_text(file, json.dumps([str(source), [*self.request.snapshot.files_in(source)]]))
        return str(file)
