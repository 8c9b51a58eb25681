"""One call of gcc, clang or nvcc, as a cached step."""

from __future__ import annotations

import os
import platform
import re
import shlex
import time
from collections.abc import Mapping

from .. import journal, settings
from ..journal import Invocation
from ..locks import job_slot, sole_writer
from ..store.dependencies import Dependencies, file_digest
from ..store.steps import CannotRedoError, Step, make_way
from . import running, searches, shims
from .command import Command, is_compiler
from .precompiled import Header, header_for
from .searches import Search

PRECOMPILE = "precompile"  # the kind of step that no backend asked for

# With these the tool reads files that it does not report.
_READS_UNTRACKED = re.compile(
    r"@|-Wp,-M|-Wa,-I|-Xclang|--?specs|-include-pch|-wrapper|-Wl,.*@|-dlink|--device-link|"
    r"-f(profile-(use|sample|instr-use)|auto-profile|branch-probabilities|plugin|modules)"
)
# With these it writes files, or prints answers, that a cache hit would not bring back.
_WRITES_MORE = re.compile(
    r"-v$|-H$|--verbose|--coverage|--?save-temps|--?keep|-gsplit-dwarf|-Wa,-a|-MJ|-aux-info|"
    r"-Wl,.*(-Map|--out-implib|--dependency-file|--output-def)|"
    r"-f(profile|test-coverage|dump|stack-usage|time-trace|opt-info|callgraph-info)"
)
_OWN_SCRIPT = b"passes its arguments on"  # as cuda/host_cxx.sh says of itself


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
        self._plan = searches.nvcc_plan(command, env) if command.is_nvcc else []
        self._programs = searches.programs_of_plan(self._plan, env) or command.argv[:1]
        self._header = self._header_to_precompile()
        is_for_this_machine = any(arg.endswith("=native") for arg in command.argv)
        self.step = Step(
            kind or command.kind,
            running.invocation_of(command, env),
            command.argv,
            self._header is not None,
            [line for line in self._plan if not line.startswith("PATH=")],
            self._programs,
            file_digest(command.argv[0]),
            sorted(item for item in env.items() if running.VARIABLES.fullmatch(item[0])),
            platform.node() if is_for_this_machine else None,
            settings.of_cache().compiler_salt,
        )

    def restore_or_run(self) -> int:
        # Two extensions that share a source write one object, which must not be stored half-way.
        with sole_writer("".join(self._command.outputs[:1])):
            if self.step.restore() is not None:
                return 0
            if self._header:
                self._header.write()
                precompile = CompilerStep(self._header.command, self._env, PRECOMPILE)
                if status := precompile.restore_or_run():
                    return status
            with job_slot():
                status = self._run()
        if status:
            journal.log(journal.FAILED, self.step.invocation)
        return status

    def _header_to_precompile(self) -> Header | None:
        """None if it could not be cached: each compile would write it anew under the others."""
        argv = self._command.argv
        if any(_READS_UNTRACKED.match(arg) or _WRITES_MORE.match(arg) for arg in argv):
            return None
        return None if _is_script(argv[0]) else header_for(self._command)

    def _run(self) -> int:
        command = self._command
        for output in command.outputs:
            make_way(output)
        started = time.time_ns()
        if self._header:
            done = running.run(command, self._env, options=self._header.options)
        elif "-c" in command.argv and not command.is_nvcc:
            # Not for nvcc: sccache breaks nvcc 13.5, and ccache sees only one of its passes.
            done = running.run(command, self._env, launcher=settings.of_cache().launcher)
        else:
            done = running.run(command, self._env)
        if done.status == 0:
            self._store(self._complete_headers(done.headers), done.libraries, started)
        return done.status

    def _complete_headers(self, listed: set[str]) -> set[str] | None:
        """None unless the compiler has listed them, in a way that can be read."""
        if self._command.sources and not listed:
            return None
        headers = listed - {"-", os.devnull}
        if self._header:  # it follows from the others
            headers -= {self._header.path, *self._header.command.outputs}
        # make's syntax garbles some names.
        return headers if all(map(os.path.isfile, headers)) else None

    def _store(self, headers: set[str] | None, libraries: set[str], started: int) -> None:
        command = self._command
        outputs = [*command.outputs, command.depfile] if command.depfile else command.outputs
        dependencies = Dependencies.gather(
            {*(headers or ()), *libraries, *command.named_files()},
            *self._search(headers or set(), libraries),
            started_ns=started,
            outputs=outputs,
        )
        if untracked := self._why_untracked(headers):
            journal.log(journal.UNTRACKED, untracked)
        compiler = searches.version_of(command.argv[0], self._env) if command.sources else ""
        is_cacheable = not untracked and self._has_known_outputs()
        self.step.store(dependencies, outputs if is_cacheable else None, compiler=compiler)

    def _search(self, headers: set[str], libraries: set[str]) -> Search:
        # nvcc leaves both searches to the host compiler.
        planned = [
            Command.parse(shlex.split(line)) for line in self._plan if "=" not in line.split()[0]
        ]
        host = [command for command in planned if is_compiler(command.argv[0])] or [self._command]
        search = Search(set(), set(), {f"status {program}" for program in self._programs})
        if self._command.sources:
            search.add(searches.header_search(host[0], headers, self._env))
        if self._command.links:
            search.add(searches.library_search(host[-1], libraries, self._env))
        return search

    def _why_untracked(self, headers: set[str] | None) -> str | None:
        name = self._command.name
        if flag := next(filter(_READS_UNTRACKED.match, self._command.argv), None):
            return f"ran {name} with {flag}, whose inputs it does not report"
        if headers is None:
            return f"ran {name}, which did not list the headers that it read"
        for program in map(shims.real_program, filter(is_compiler, self._programs)):
            if _is_script(program) and _OWN_SCRIPT not in _read(program, 1024):
                return f"ran the script {program}, which is not traced"
        if path := next((path for path in headers if searches.mentions_in(path).embeds), None):
            return f"compiled {path}, which has the assembler read a file"
        return None

    def _has_known_outputs(self) -> bool:
        command = self._command
        # clang refuses a precompiled header that is older than the copy of its source.
        by_clang = "clang" in os.path.basename(os.path.realpath(command.argv[0]))
        return (
            bool(command.outputs)
            and all(map(os.path.isfile, [*command.outputs, *command.inputs]))
            and not any(map(_WRITES_MORE.match, command.argv))
            and not (command.precompiles and by_clang)
        )


def _is_script(program: str) -> bool:
    return _read(program, 2) == b"#!"


def _read(path: str, size: int) -> bytes:
    with open(path, "rb") as stream:
        return stream.read(size)
