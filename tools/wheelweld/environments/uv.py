"""Running uv against the index that the user's pip would use."""

import re
from pathlib import Path

from uv import find_uv_bin

from wheelweld import process
from wheelweld.environments.index_settings import index_settings, url_of
from wheelweld.errors import WheelweldError

# Found on import, in the main thread: sysconfig's first use is not thread-safe before Python 3.12.
_UV = find_uv_bin()
_RESOLVING = (("pip", "install"), ("pip", "compile"))
_UNREACHABLE = re.compile(
    r"Failed to fetch|error sending request|Request failed after|network was disabled|"
    r"Network connectivity is disabled"
)


class UnresolvableError(WheelweldError):
    """The index answered, and no set of releases meets the requirements."""


class UnreadableCacheError(WheelweldError):
    """uv cannot read a wheel that it has unpacked, which may be damaged in its cache."""


def run_uv(
    *arguments: str | Path,
    purpose: str,
    stdin: str = "",
    for_build: bool = False,
    constrained: bool = True,
    any_date: bool = False,
    with_stderr: bool = False,
) -> str:
    """`purpose` completes the sentence "cannot ...".

    The user's constraints hold beside any in `arguments`. So do their build constraints, if what
    is resolved is `for_build`. Leave out the former only to ask what they forbid. `any_date`
    lifts their limit on upload dates.
    """
    settings = index_settings()
    options: list[str] = []
    if arguments[:2] in _RESOLVING:
        constraints = settings.constraints if constrained else ()
        constraints += settings.build_constraints if for_build else ()
        options += settings.options
        options += [f"--constraint={url_of(file)}" for file in constraints]
        options += [f"--build-constraint={url_of(file)}" for file in settings.build_constraints]
    # A line break could cut a secret in two, and so hide it from masking.
    variables = {**settings.variables, "UV_NO_WRAP": "1"}
    if any_date:
        variables.pop("UV_EXCLUDE_NEWER", None)
    command = [_UV, "--color=never", "--no-progress", *arguments[:2], *options, *arguments[2:]]
    try:
        # Run from the root so that no [tool.uv] of the current project steers the resolver.
        return process.run(
            command,
            cwd=Path(Path.cwd().anchor),
            env=variables,
            stdin=stdin,
            with_stderr=with_stderr,
        )
    except process.CommandError as error:
        said = process.tail(error.output or f"uv exited with status {error.status}")
        if _UNREACHABLE.search(error.output):
            raise WheelweldError(
                # Without the purpose, so that many builds which fail together say it once.
                f"the package index cannot be reached: {_root_cause(error.output)}",
                fix="check the network, the proxy, and UV_INDEX_URL or pip's index-url",
            ) from error
        kind = WheelweldError
        if "No solution found" in error.output:
            kind = UnresolvableError
        elif "Failed to install" in error.output:
            kind = UnreadableCacheError
        raise kind(f"cannot {purpose}:\n{said}") from error


def _root_cause(output: str) -> str:
    causes = re.findall(r"(?:Caused by|cause): (.*)", output)
    return str(causes[-1]) if causes else f"\n{process.tail(output)}"


def resolver_settings() -> list[tuple[str, str]]:
    """What steers the resolver besides the requirements, for a cache key."""
    return index_settings().fingerprint()
