"""One call of gcc, clang or nvcc, as a kept step."""

from __future__ import annotations

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence

from . import notes, searches, settings, shims
from .budget import core_token, sole_writer
from .commands import Command, is_compiler, without_launchers
from .debugging import flags_for_made_files
from .dependencies import Dependencies, answer, file_digest
from .headers import mentions_in
from .precompiled import Header, header_for
from .recipes import CannotRedoError, Recipe
from .searches import OUTPUT_OPTIONS, Search
from .store import Step, make_way

PRECOMPILE = "precompile"  # the kind of step that no back end asked for

# With these the tool reads files that it does not report.
_READS_UNSEEN = re.compile(
    r"@|-Wp,-M|-Wa,-I|-Xclang|--?specs|-include-pch|-wrapper|-Wl,.*@|-dlink|--device-link|"
    r"-f(profile-(use|sample|instr-use)|auto-profile|branch-probabilities|plugin|modules)"
)
# With these it writes files, or prints answers, that a replay would not bring back.
_WRITES_MORE = re.compile(
    r"-v$|-H$|--verbose|--coverage|--?save-temps|--?keep|-gsplit-dwarf|-Wa,-a|-MJ|-aux-info|"
    r"-Wl,.*(-Map|--out-implib|--dependency-file|--output-def)|"
    r"-f(profile|test-coverage|dump|stack-usage|time-trace|opt-info|callgraph-info)"
)
_VARIABLES = re.compile(
    r"CPATH|C(PLUS)?_INCLUDE_PATH|(LD_)?LIBRARY_PATH|LD_RUN_PATH|COMPILER_PATH|GCC_\w+|CCC_\w+|"
    r"SOURCE_DATE_EPOCH"
)
# Those, and the ones that count through the programs that they lead to or through nvcc's plan.
_STEERING = re.compile(rf"{_VARIABLES.pattern}|PATH|NVCC_\w+")
# CMake and Meson try the compiler out in folders with random names.
_PROBE = re.compile(r"CMakeScratch|CMakeTmp|/CompilerId|meson-private")
_ONLY_LISTS = re.compile(r"-MM?")
_NVCC_ONLY_READS = re.compile(r"-E|-MM?|--preprocess|--generate-(nonsystem-)?dependencies")
_OWN_SCRIPT = b"passes its arguments on"  # as cuda/host_cxx.sh says of itself


def call(words: Sequence[str], env: Mapping[str, str] | None = None) -> int:
    """Run or replay a command, and return its exit status."""
    env = shims.bypassed(os.environ if env is None else env)
    name, *arguments = without_launchers(words)
    program = shutil.which(shims.real_program(name), path=env.get("PATH"))
    if not (program and is_compiler(program)):
        notes.note(notes.UNSEEN, f"ran {os.path.basename(words[0])}, which is not traced")
        return subprocess.call([shims.real_program(words[0]), *words[1:]], env=env)
    _note_lookup(program, env)
    command = Command.parse([program, *arguments])
    if not command.inputs:  # such as --version
        return subprocess.call(command.words, env=env)
    # Our own flags for a list of headers would take this call's answer away, or be refused.
    only_reads = _NVCC_ONLY_READS if command.is_nvcc else _ONLY_LISTS
    if flag := next(filter(only_reads.fullmatch, command.words), None):
        name = os.path.basename(program)
        notes.note(notes.UNSEEN, f"ran {name} with {flag}, whose inputs it does not report")
        return subprocess.call(command.words, env=env)
    asks = not command.outputs and {*command.inputs} <= {"-", os.devnull}  # such as for its macros
    if asks or _PROBE.search(" ".join([os.getcwd(), *command.inputs])):
        notes.note(notes.UNSEEN, "tried the compiler out")
        return subprocess.call(command.words, env=env)
    status = _Call(command._replace(words=[*command.words, *_our_flags(command)]), env).make()
    if status:  # if the build goes on, it was asking about a file that is not there
        notes.note(notes.UNSEEN, f"went on after a call of {os.path.basename(program)} failed")
    return status


def redo(recipe: Recipe, key: str) -> int:
    others = shims.bypassed(os.environ).items()
    env = {name: value for name, value in others if not _STEERING.fullmatch(name)}
    again = _Call(Command.parse(recipe.words), env | recipe.variables)
    if again.step.key != key:
        raise CannotRedoError("the compiler's settings are not what they were")
    return again.make()


def _note_lookup(program: str, env: Mapping[str, str]) -> None:
    """A compiler of the same name may turn up earlier on PATH."""
    folders = env.get("PATH", "").split(os.pathsep)
    home, name = os.path.split(program)
    for folder in [*folders[: folders.index(home) if home in folders else 0], home]:
        question = f"status {os.path.join(folder, name)}"
        notes.note(notes.FACT, question, answer(question))


def _our_flags(command: Command) -> list[str]:
    flags = []
    if command.sources:
        flags = [*settings.current().compile_flags, *flags_for_made_files(command)]
    if not command.is_nvcc:
        return flags
    # nvcc splits these at commas and hands them to a shell.
    flags = [f"-Xcompiler={flag}" for flag in flags if re.fullmatch(r"[\w./=+-]+", flag)]
    # Or else the process ID, in the name of a temporary file, gets into the object.
    return flags + ["--objdir-as-tempdir"] * bool(command.sources and command.outputs)


def _kind_of(command: Command) -> str:
    return "preprocess" if "-E" in command.words else "compile" if command.sources else "link"


class _Call:
    def __init__(self, command: Command, env: Mapping[str, str], kind: str = "") -> None:
        self._command = command
        self._env = env
        self._plan = searches.nvcc_plan(command, env) if command.is_nvcc else []
        self._programs = searches.programs_of_plan(self._plan, env) or command.words[:1]
        self._header = self._header_to_precompile()
        steering = {name: value for name, value in env.items() if _STEERING.fullmatch(name)}
        self.step = Step(
            kind or _kind_of(command),
            Recipe(os.getcwd(), command.words, steering),
            command.words,
            self._header is not None,
            [line for line in self._plan if not line.startswith("PATH=")],
            self._programs,
            file_digest(command.words[0]),
            sorted(item for item in env.items() if _VARIABLES.fullmatch(item[0])),
            any(word.endswith("=native") for word in command.words) and platform.node(),
            settings.current().compiler_salt,
        )

    def make(self) -> int:
        # Two extensions that share a source write one object, which must not be kept half-way.
        with sole_writer("".join(self._command.outputs[:1])):
            if self.step.replay() is not None:
                return 0
            if self._header:
                self._header.write()
                if status := _Call(self._header.command, self._env, PRECOMPILE).make():
                    return status
            with core_token():
                status = self._run()
        if status:
            notes.note(notes.FAILED, self.step.recipe)
        return status

    def _header_to_precompile(self) -> Header | None:
        """None if it could not be kept: each compile would write it anew under the others."""
        words = self._command.words
        if any(_READS_UNSEEN.match(word) or _WRITES_MORE.match(word) for word in words):
            return None
        return None if _is_script(words[0]) else header_for(self._command)

    def _run(self) -> int:
        command = self._command
        words = ["-MD" if word == "-MMD" else word for word in command.words]  # system headers too
        own_rules = self._rules_asked_for()
        rules = own_rules or f"{settings.current().journal}-{os.urandom(8).hex()}.d"
        if len(command.sources) == 1 and not own_rules:
            words += ["-MD", "-MF", rules]
        # sccache breaks nvcc 13.5, and ccache sees only one of its passes.
        if self._header:
            words += self._header.options
        elif "-c" in words and not command.is_nvcc:
            words = [*settings.current().launcher, *words]
        for output in command.outputs:
            make_way(output)
        started = time.time_ns()
        status, libraries = self._link(words) if command.links else self._compile(words)
        if status == 0:
            self._keep(self._headers(rules), libraries, own_rules, started)
        return status

    def _rules_asked_for(self) -> str:
        """The file in which the caller wants the list of headers."""
        command = self._command
        if not {"-MD", "-MMD", "--generate-dependencies-with-compile"} & {*command.words}:
            return ""
        named = command.values("-MF") or command.values("--dependency-output")
        beside = [f"{os.path.splitext(output)[0]}.d" for output in command.outputs]
        return (named or beside or [""])[-1]

    def _compile(self, words: list[str]) -> tuple[int, set[str]]:
        return subprocess.call(words, env=self._env), set()

    def _link(self, words: list[str]) -> tuple[int, set[str]]:
        trace = "-Xlinker=--trace" if self._command.is_nvcc else "-Wl,--trace"
        done = subprocess.run([*words, trace], env=self._env, stdout=subprocess.PIPE)
        if done.returncode:
            sys.stdout.write(os.fsdecode(done.stdout))
        # Linkers print `file`, `archive(member)`, `(archive)member` or `-lname (file)`.
        lines = os.fsdecode(done.stdout).splitlines()
        parts = {part for line in lines for part in (line, *re.split(r"[()]", line))}
        return done.returncode, set(filter(os.path.isfile, parts))

    def _headers(self, rules: str) -> set[str] | None:
        """The sources and all that they include, if the compiler has said."""
        sources = self._command.sources
        if len(sources) == 1:
            if not os.path.isfile(rules):
                return None
            with open(rules, "rb") as stream:
                texts = [stream.read()]
        else:  # each source would overwrite the list of the one before
            words = [*self._command.without(*OUTPUT_OPTIONS, "--objdir-as-tempdir"), "-M"]
            texts = [
                subprocess.run([*words, source], env=self._env, capture_output=True).stdout
                for source in sources
            ]
        lists = [_prerequisites(os.fsdecode(text)) for text in texts]
        headers = {*sources, *(path for paths in lists for path in paths)} - {"-", os.devnull}
        if self._header:  # it follows from the others
            headers -= {self._header.path, *self._header.command.outputs}
        # make's syntax garbles some names.
        return headers if all(texts) and all(map(os.path.isfile, headers)) else None

    def _keep(
        self, headers: set[str] | None, libraries: set[str], rules: str, started: int
    ) -> None:
        command = self._command
        outputs = [*command.outputs, *filter(None, [rules])]
        dependencies = Dependencies.gather(
            {*(headers or ()), *libraries, *command.named_files()},
            *self._search(headers or set(), libraries),
            started_ns=started,
            outputs=outputs,
        )
        if unseen := self._why_unseen(headers):
            notes.note(notes.UNSEEN, unseen)
        compiler = searches.version_of(command.words[0], self._env) if command.sources else ""
        replayable = not unseen and self._is_replayable()
        self.step.keep(dependencies, outputs if replayable else None, {"compiler": compiler})

    def _search(self, headers: set[str], libraries: set[str]) -> Search:
        # nvcc leaves both searches to the host compiler.
        planned = [
            Command.parse(shlex.split(line)) for line in self._plan if "=" not in line.split()[0]
        ]
        host = [command for command in planned if is_compiler(command.words[0])] or [self._command]
        search = Search(set(), set(), {f"status {program}" for program in self._programs})
        if self._command.sources:
            search.add(searches.header_search(host[0], headers, self._env))
        if self._command.links:
            search.add(searches.library_search(host[-1], libraries, self._env))
        return search

    def _why_unseen(self, headers: set[str] | None) -> str | None:
        name = os.path.basename(self._command.words[0])
        if flag := next(filter(_READS_UNSEEN.match, self._command.words), None):
            return f"ran {name} with {flag}, whose inputs it does not report"
        if headers is None:
            return f"ran {name}, which did not list the headers that it read"
        for program in map(shims.real_program, filter(is_compiler, self._programs)):
            if _is_script(program) and _OWN_SCRIPT not in _read(program, 1024):
                return f"ran the script {program}, which is not traced"
        if path := next((path for path in headers if mentions_in(path).embeds), None):
            return f"compiled {path}, which has the assembler read a file"
        return None

    def _is_replayable(self) -> bool:
        command = self._command
        # clang refuses a precompiled header that is older than the copy of its source.
        by_clang = "clang" in os.path.basename(os.path.realpath(command.words[0]))
        return (
            bool(command.outputs)
            and all(map(os.path.isfile, [*command.outputs, *command.inputs]))
            and not any(map(_WRITES_MORE.match, command.words))
            and not (command.precompiles and by_clang)
        )


def _is_script(program: str) -> bool:
    return _read(program, 2) == b"#!"


def _read(path: str, size: int) -> bytes:
    with open(path, "rb") as stream:
        return stream.read(size)


def _prerequisites(rules: str) -> list[str]:
    first_rule = rules.replace("\\\n", " ").partition("\n")[0].partition(": ")[2]
    words = re.findall(r"(?:\\ |\S)+", first_rule)
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]
