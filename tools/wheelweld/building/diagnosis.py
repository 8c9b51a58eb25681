"""Finding the first real error in a failed build's log and, where its cause is known, the cure."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from merge_wheels import Variant
from wheelweld import process
from wheelweld.buildhooks.compiler_command import Command
from wheelweld.buildhooks.journal import Invocation
from wheelweld.building.builder import BuildRequest, ToolsUsed
from wheelweld.building.journal import Journal
from wheelweld.errors import WheelweldError
from wheelweld.sources.components import ADD_ON_HEADER, components_used_by

BUILT_WITHOUT_HOOKS = (
    "the build failed with wheelweld's hooks in Cython and setuptools, so it ran the plain way"
)

_TRACEBACK = "Traceback (most recent call last)"
_CYTHON_CRASH = "Compiler crash"
# Cython quotes the source above the code for each line, and marks that line.
_QUOTATION = re.compile(r"""/\* "(.+)":(\d+)\n(?: \*.*\n)*? \* (.*?) +# <{14}$""", re.M)
_CYTHON_FRAME = "Error compiling Cython file:"
_CYTHON_MESSAGE = re.compile(r"(?!warning:)\S.*\.(pyx|pxd|pxi|py):\d+:\d+: ")
_TOOL_ERROR = re.compile(
    r":\d+(:\d+)?: (fatal )?error\b|\): (fatal |catastrophic )?error\b|error LNK\d+|"
    r"undefined reference to|\bld(\.\w+)?: (error|cannot)|^\S+: (fatal )?error: |^CMake Error|"
    r"^(nvcc|ptxas|nvlink|fatbinary|cicc) .*?(fatal|error) *:|meson\.build:\d+:\d+: ERROR|"
    r": internal compiler error: "
)
_MISSING = re.compile(
    r"No such file|not found|[Cc]annot (find|open)|could not find|doesn't match any files|"
    r"does not exist|doesn't exist|undefined reference"
)
_MISSING_HEADER = re.compile(r"([\w/.]+)'?:? (?:No such file|file not found)")
_FIXES = {
    r"Python\.h: No such file": "install this Python's headers (Debian: python3-dev)",
    r"Microsoft Visual C\+\+ .* is required": "install the Visual Studio C++ build tools",
    r"(?s)build program corresponding to\s+.Ninja": 'add "ninja" to build-system.requires',
    r"unsupported (GNU|clang) version": (
        "name a compiler that this nvcc accepts in CUDAHOSTCXX, and in any -ccbin of the build; "
        "a release needs an image that has one"
    ),
    r"Unsupported gpu architecture|Unknown CUDA arch": (
        "take that architecture out: of the build's own flags if it names any, or else by "
        "listing this major's `architectures` in the versions file"
    ),
}
_LACKS_NVCC = re.compile(
    r"nvcc'?:? (command )?not found|No such file.*nvcc|No CMAKE_CUDA_COMPILER|Failed to find nvcc|"
    r"Could not find `?nvcc|Unknown compiler.*nvcc|suitable CUDA compiler"
)
# How gcc, its linker, clang, nvcc, cargo and a shell report SIGKILL, or memory that is refused.
_KILLED = re.compile(
    r"^.*(?:Killed signal terminated program|Killed \(program|terminated with signal 9\b|"
    r"unable to execute command: Killed|died due to signal 9\b|signal: 9, SIGKILL|"
    r"virtual memory exhausted|out of memory allocating|LLVM ERROR: out of memory).*|"
    r"^(?:.*[:\d] +)?Killed(?: {2,}.*)?$",
    re.MULTILINE,
)


class BuildFailedError(WheelweldError):
    """The build backend failed. `told` is the first error, with the checkout's paths."""

    def __init__(
        self, label: str, told: str, command: str, log: Path, *, fix: str, output: str
    ) -> None:
        super().__init__(_failure_text(label, told, command, log), fix=fix)
        self.tools_used = ToolsUsed([], {})  # until it failed, where that is known
        self._label, self._told, self.output = label, told, output

    @property
    def may_be_due_to_hooks(self) -> bool:
        """Whether Python code crashed, where no compiler found an error in the package."""
        output = self.output
        if _CYTHON_CRASH in output:
            return True
        is_packages = _CYTHON_FRAME in output or any(map(_TOOL_ERROR.search, output.splitlines()))
        return _TRACEBACK in output and not is_packages

    @property
    def may_lack_a_file(self) -> bool:
        """False where a compiler has found a mistake in the package."""
        is_packages = _CYTHON_FRAME in self._told or _TOOL_ERROR.search(self._told)
        return not is_packages or bool(_MISSING.search(self._told))

    def move_log(self, log: Path) -> None:
        """For a temporary build folder, in which no command can be run again either."""
        self.cause = _failure_text(self._label, self._told, "", log)


class KilledError(BuildFailedError):
    """It is no fault of the package, and the same build would fail again."""

    may_be_due_to_hooks = may_lack_a_file = False


def killed_error(request: BuildRequest, evidence: Sequence[str], log: Path) -> KilledError:
    """`evidence` are lines that say which program it was."""
    told = "a compiler was killed or ran out of memory:\n  " + "\n  ".join(evidence[:3])
    fix = "give the build more memory"
    if (jobs := len(request.job_slots)) > 1:
        fix = f"run fewer than {jobs} jobs at once, as with `-j {jobs // 2}`; or {fix}"
    return KilledError(request.label, told, "", log, fix=fix, output="")


def refuse_if_killed(request: BuildRequest, journal: Journal, log: Path) -> None:
    """A build may go on without what the compiler was to make, as with an optional extension."""
    if journal.killed:
        raise killed_error(request, journal.killed, log)


def _failure_text(label: str, told: str, command: str, log: Path) -> str:
    lines = [f"{label} failed to build:", process.tail(told, lines=22)]
    if command:
        lines.append(f"  to reproduce: {command}")
    return "\n".join([*lines, f"  full log: {log}"])


def build_failure(
    request: BuildRequest, output: str, log: Path, copy: Path, failed: Sequence[Invocation] = ()
) -> BuildFailedError:
    """`copy` is the folder in which the backend saw the package. `failed` are compiler calls."""
    if evidence := _KILLED.findall(output):
        return killed_error(request, [line.strip() for line in evidence], log)
    said = "\n".join(first_error(output.splitlines()))
    call = _call_behind(said, output, failed)
    origin = _cython_origin(said, output, call) if call else ""
    # The checkout is where the user will want to look.
    depth = len(request.snapshot.package.path.relative_to(request.snapshot.root).parts)
    checkout = request.spec.package.path
    copy_root, root = (str([folder, *folder.parents][depth]) for folder in (copy, checkout))

    def in_checkout(path: re.Match[str]) -> str:
        there = root + path[1]
        return there if os.path.exists(there) or not os.path.exists(path[0]) else path[0]

    told = re.sub(rf"{re.escape(copy_root)}([^\s:'\"]*)", in_checkout, f"{origin}\n{said}")
    command = _as_typed(call) if call else ""
    fix = next(_fixes(request, said), "")
    return BuildFailedError(request.label, told, command, log, fix=fix, output=output)


def first_error(lines: list[str]) -> list[str]:
    for start, line in enumerate(lines):
        rest = lines[start + 1 :]
        if line.startswith(_CYTHON_FRAME):
            end = next((i for i, text in enumerate(rest) if _CYTHON_MESSAGE.match(text)), 10)
            return [line, *filter(None, rest[: end + 1])]
        if _TOOL_ERROR.search(line):
            # Compilers and CMake indent the lines that belong to a message.
            ends = (i for i, text in enumerate(rest) if text and not text.startswith(" "))
            return [line, *[*filter(None, rest[: next(ends, len(rest))])][:6]]
    return lines[-8:]


def _fixes(request: BuildRequest, said: str) -> Iterator[str]:
    package = request.spec.package
    yield from (fix for pattern, fix in _FIXES.items() if re.search(pattern, said))
    if request.toolkit and not request.toolkit.nvcc and _LACKS_NVCC.search(said):
        yield 'list "nvcc" under `toolkit-components` in [tool.wheelweld]'
    for header in _MISSING_HEADER.findall(said):
        components = sorted(components_used_by([f"#include <{header}>"]) - {"cudart"})
        if request.toolkit and (library := re.fullmatch(ADD_ON_HEADER, header)):
            table = f"[tool.wheelweld.{Variant(request.toolkit.major)}]"
            yield f"list NVIDIA's wheel of {library[1]} under `build-requires` in {table}"
        elif request.toolkit and components:
            names = " and ".join(f'"{component}"' for component in components)
            yield f"list {names} under `toolkit-components` in [tool.wheelweld]"
    lacked = re.search(r"No module named '(\w+)'", said)
    if lacked and "build-system" not in package.pyproject:
        yield (
            "a build gets only setuptools unless a pyproject.toml beside setup.py lists more. "
            f"Write one, with the project that has {lacked[1]}:\n"
            f'    [build-system]\n    requires = ["setuptools", "{lacked[1]}"]'
        )
    if hidden := re.search(r"No module named '(\w+)\.", said):
        for folder in package.backend_path:
            if (package.path / folder / hidden[1]).is_dir():
                yield (
                    f"backend-path puts the package's own {hidden[1]}/ in place of the installed "
                    "namespace: move the backend into a folder of its own, and name that there"
                )


def _call_behind(error: str, output: str, failed: Sequence[Invocation]) -> Invocation | None:
    """Several may have failed side by side. None did, if `error` is not a compiler's."""

    def distance(call: Invocation) -> int:
        inputs = Command.parse(call.argv).inputs
        places = (_lead_up(error, output).rfind(f"{path}:") for path in inputs)
        return max(places, default=-1)

    is_compilers = re.search(r"error( #\S+)?:|undefined reference|\bld\b", error)
    return max(reversed(failed), key=distance) if failed and is_compilers else None


def _as_typed(call: Invocation) -> str:
    """For a shell. It leaves out the variables that are the user's own."""
    changed = {k: v for k, v in call.variables.items() if os.environ.get(k) != v and k != "PATH"}
    settings = [f"{name}={shlex.quote(value)}" for name, value in sorted(changed.items())]
    return f"(cd {shlex.quote(call.cwd)} && {' '.join([*settings, shlex.join(call.argv)])})"


def _cython_origin(error: str, output: str, call: Invocation) -> str:
    """The line that the faulty code was generated from, as a compiler would name it."""
    for source in Command.parse(call.argv).sources:
        at = rf"{re.escape(source)}[:(](\d+)"
        # An error in a template or macro names the generated file before or after itself.
        numbers = re.findall(at, error)[:1] or re.findall(at, _lead_up(error, output))[-1:]
        file = Path(call.cwd, source)
        if numbers and file.is_file():
            lines = file.read_text(encoding="utf-8", errors="replace").split("\n")
            if quotations := _QUOTATION.findall("\n".join(lines[: int(numbers[0])])):
                name, line, text = quotations[-1]
                return f"{_find(name, file)}:{line}: in the code that Cython made of:\n  {text}"
    return ""


def _lead_up(error: str, output: str) -> str:
    """All that was printed until the error's end."""
    return output.partition(error.partition("\n")[0])[0] + error


def _find(name: str, generated: Path) -> str:
    """Cython names a file from the top of its package, wherever that is."""
    found = (folder / inner / name for folder in generated.parents for inner in ("", "src"))
    return str(next(filter(Path.is_file, found), name))
