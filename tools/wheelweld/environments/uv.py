"""Running uv against the index that the user's pip would use."""

import configparser
import os
import re
import sys
from pathlib import Path

from uv import find_uv_bin

from wheelweld import process
from wheelweld.errors import WheelweldError

# Found on import, in the main thread: sysconfig's first use is not thread-safe before Python 3.12.
_UV = find_uv_bin()
# pip's option, then the variable that means the same to uv and how uv separates its values.
_PIP_OPTIONS = {
    "index-url": ("UV_INDEX_URL", " "),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", " "),
    "find-links": ("UV_FIND_LINKS", ","),
    "constraint": ("UV_CONSTRAINT", " "),
    "trusted-host": ("UV_INSECURE_HOST", " "),
}
_UNREACHABLE = re.compile(
    r"Failed to fetch|error sending request|Request failed after|network was disabled|"
    r"Network connectivity is disabled"
)


class UnresolvableError(WheelweldError):
    """The index answered, and no set of releases meets the requirements."""


def run_uv(*arguments: str | Path, purpose: str, stdin: str = "") -> str:
    """`purpose` completes the sentence "cannot ..."."""
    command = [_UV, "--color=never", "--no-progress", *arguments]
    try:
        # Run from the root so that no [tool.uv] of the current project steers the resolver.
        return process.run(command, cwd=Path(Path.cwd().anchor), env=uv_variables(), stdin=stdin)
    except process.CommandError as error:
        said = process.tail(error.output or f"uv exited with status {error.status}")
        if _UNREACHABLE.search(error.output):
            raise WheelweldError(
                # Without the purpose, so that many builds which fail together say it once.
                f"the package index cannot be reached: {_root_cause(error.output)}",
                fix="check the network, the proxy, and UV_INDEX_URL or pip's index-url",
            ) from error
        kind = UnresolvableError if "No solution found" in error.output else WheelweldError
        raise kind(f"cannot {purpose}:\n{said}") from error


def _root_cause(output: str) -> str:
    causes = re.findall(r"(?:Caused by|cause): (.*)", output)
    return str(causes[-1]) if causes else f"\n{process.tail(output)}"


def uv_variables() -> dict[str, str]:
    variables = dict(os.environ)
    pip = _pip_options()
    if "UV_DEFAULT_INDEX" in variables:
        pip.pop("index-url", None)
    for option, (name, separator) in _PIP_OPTIONS.items():
        values = variables[name].split(separator) if name in variables else None
        values = values or pip.get(option, "").split()
        if option in ("find-links", "constraint"):
            values = [_absolute(value) for value in values if value]
        if option == "find-links":  # pip passes over a missing folder; uv would stop
            values = [value for value in values if "://" in value or os.path.exists(value)]
        variables.pop(name, None)
        if values:
            variables[name] = separator.join(values)
    if "cert" in pip:
        variables.setdefault("SSL_CERT_FILE", pip["cert"])
    # uv runs in another folder.
    for name in filter(variables.get, ("SSL_CERT_FILE", "UV_CACHE_DIR", "UV_CONFIG_FILE")):
        variables[name] = _absolute(variables[name])
    for name in filter(variables.get, ("UV_OVERRIDE", "UV_BUILD_CONSTRAINT")):
        variables[name] = " ".join(map(_absolute, variables[name].split()))
    return variables


def resolver_settings() -> list[tuple[str, str]]:
    """What steers the resolver besides the requirements, with the text of constraint files."""
    settings = []
    for name, value in sorted(uv_variables().items()):
        if name in ("UV_CONSTRAINT", "UV_OVERRIDE"):
            files = filter(Path.is_file, map(Path, value.split()))
            settings.append((name, "".join(file.read_text(errors="replace") for file in files)))
        elif re.fullmatch(
            r"UV_(\w*INDEX(_URL)?|FIND_LINKS|EXCLUDE_NEWER|PRERELEASE|RESOLUTION)", name
        ):
            settings.append((name, value))
    return settings


def _absolute(location: str) -> str:
    return location if "://" in location else os.path.abspath(location)


def _pip_options() -> dict[str, str]:
    home = Path.home()
    if sys.platform == "win32":
        files = [Path(os.environ.get(v, home), "pip/pip.ini") for v in ("PROGRAMDATA", "APPDATA")]
    else:
        user = Path(os.environ.get("XDG_CONFIG_HOME", home / ".config"))
        files = [Path("/etc/pip.conf"), home / ".pip/pip.conf", user / "pip/pip.conf"]
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read([*files, os.environ.get("PIP_CONFIG_FILE", os.devnull)], encoding="utf-8")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise WheelweldError(f"cannot read pip's configuration: {error}") from error
    options = {
        key.replace("_", "-"): value
        for section in ("global", "install")
        if parser.has_section(section)
        for key, value in parser.items(section)
    }
    for option in (*_PIP_OPTIONS, "cert"):
        if value := os.environ.get("PIP_" + option.upper().replace("-", "_")):
            options[option] = value
    return options
