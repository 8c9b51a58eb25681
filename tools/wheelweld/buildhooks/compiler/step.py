"""One call of gcc, clang or nvcc, as a cached step."""

from __future__ import annotations

import os
import platform
from collections.abc import Mapping

from .. import journal, settings
from ..compiler_command import Command
from ..journal import Invocation
from ..locks import job_slot, sole_writer
from ..store.inputs import Inputs, absolute
from ..store.steps import CannotRedoError, Manifest, Step, make_way, manifest_of
from . import header_paths, running, shims
from .precompiled import header_for
from .sharing import SharedCompile

PRECOMPILE = "precompile"  # the kind of step that no backend asked for


def redo(invocation: Invocation, key: str) -> int:
    """Run a step of the last build again, on the files as they are now."""
    env = {
        name: value
        for name, value in shims.bypassed(os.environ).items()
        if not running.STEERING_VARIABLES.fullmatch(name)
    }
    again = CompilerStep(Command.parse(invocation.argv), env | invocation.variables)
    if again.step.key != key:
        raise CannotRedoError("the compiler's settings are not what they were")
    return again.restore_or_run()


class CompilerStep:
    def __init__(self, command: Command, env: Mapping[str, str], kind: str = "") -> None:
        self._command = command
        self._env = env
        is_script = _is_script(command.argv[0])
        # A script might not be cached, and each compile would write the header under the others.
        self._header = None if is_script else header_for(command)
        # Which variables a program reads cannot be observed, and a script may read any.
        variables = [
            (name, value)
            for name, value in env.items()
            if running.VARIABLES.fullmatch(name)
            or (is_script and name not in settings.JOB_VARIABLES)
        ]
        is_for_this_machine = any(arg.endswith("=native") for arg in command.argv)
        machine, cache = platform.node() if is_for_this_machine else None, settings.of_cache()
        how = self._header is not None, settings.current().is_dev
        key_parts = how, sorted(variables), machine, cache.compiler_salt
        invocation = running.invocation_of(command, env)
        # A library that is named by its full path may take seconds to hash.
        named = [p for p in command.inputs if p in command.sources or not os.path.isabs(p)]
        self.step = Step(kind or command.kind, invocation, command.argv, *key_parts, named=named)
        self._shared = None
        if cache.shared and command.outputs and not (command.links or self._header or kind):
            self._shared = SharedCompile(command, env, self.step.digest_of_named, *key_parts)

    def restore_or_run(self) -> int:
        # Two extensions that share a source write one object, which must not be stored half-way.
        with sole_writer("".join(self._command.outputs[:1])):
            if (printed := self.step.restore(self._env)) is not None:
                running.show(printed)
                return 0
            if self._shared and (shared := self._shared.restore()):
                self.step.store(shared, ran=False)
                running.show(shared.result)
                return 0
            if not self._header:
                return self._run(None)
            self._header.write()
            precompile = CompilerStep(self._header.command, self._env, PRECOMPILE)
            return precompile.restore_or_run() or self._run(precompile.step.manifest)

    def _run(self, precompiled: Manifest | None) -> int:
        command, header = self._command, self._header
        for output in command.outputs:
            make_way(output)
        argv = [*command.argv, *header.options] if header else command.argv
        with job_slot():
            done, seen = header_paths.run_observed(command, argv, self._env)
        printed = running.printed_by(done)
        running.show(printed)

        manifest = None
        if done.returncode == 0 and self._can_be_restored():
            temporary = os.path.realpath(self._env.get("TMPDIR", "/tmp"))  # which nvcc lists
            inputs = Inputs.of(seen, lambda path: path != temporary, dates_matter=False)
            if precompiled:  # its own inputs stand for it, so that a cache hit does without it
                folder = settings.of_cache().precompiled
                inputs = Inputs.joined([inputs, precompiled.inputs])
                inputs = inputs.only(lambda path: not path.startswith(folder))
            manifest = manifest_of(seen, inputs, self._env, printed, self._version(inputs))
        if manifest:
            self.step.store(manifest)
            if self._shared:
                self._shared.store(manifest)
        else:
            journal.log(journal.OBSERVED, seen)
            running.log_uncached(command, self._env, done.returncode)
        return done.returncode

    def _version(self, inputs: Inputs) -> str:
        """The compiler is among the inputs. If only the sources are new, it need not be asked."""
        previous, sources = self.step.previous, set(map(absolute, self._command.sources))
        if previous and inputs.without(previous.inputs).files.keys() <= sources:
            return previous.compiler
        return running.version_of(self._command, self._env)

    def _can_be_restored(self) -> bool:
        # clang refuses a precompiled header that is older than the copy of its source.
        by_clang = "clang" in os.path.basename(os.path.realpath(self._command.argv[0]))
        return "-" not in self._command.inputs and not (self._command.precompiles and by_clang)


def _is_script(program: str) -> bool:
    """Other than cuda/nvcc.sh, whose variables are known."""
    if os.path.basename(program) == "nvcc" and os.path.exists(f"{os.path.realpath(program)}.real"):
        return False
    with open(program, "rb") as stream:
        return stream.read(2) == b"#!"
