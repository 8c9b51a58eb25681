"""The pin: the requirement by which the noxfile and the workflows install wheelweld.

wheelweld is not on the package index, and anyone could publish something else under its name
there. So the bare name is only ever used when the user asks for it.
"""

import json
import re
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelweld import __version__
from wheelweld.config.text import read_text
from wheelweld.errors import UsageError, WheelweldError
from wheelweld.scaffolding.changes import Change, Outcome

REQUIREMENTS_FILE = Path("ci/wheelweld-requirements.txt")

_NAME = "wheelweld"
_FIX = "give --requirement a URL such as git+https://HOST/wheelweld@v1.0, a path or wheelweld==X.Y"
_SHORT_COMMIT = 7  # characters; anything shorter is a tag or a branch
_SET_IT = "run `wheelweld init --refresh --requirement SOURCE`"
# A line of a requirements file that names wheelweld, up to any comment.
_PIN_LINE = re.compile(rf"^[ \t]*({_NAME}(?![\w.-]).*?)[ \t]*(?:[ \t]#.*)?$", re.I | re.M)
_URL = re.compile(
    r"""(?P<start>(?:(?P<vcs>\w+)\+)?\w+://(?:[^/]*@)?(?P<host>[^/:]*)(?::\d*)?(?P<path>[^@\#]*))
    (?:@(?P<revision>[^\#]*))?(?P<fragment>\#.*)?""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class _Origin:
    """Where the running wheelweld came from, as its installer recorded it."""

    requirement: Requirement
    revision: str | None  # the tag or branch that was asked for


class _UnmovableError(Exception):
    """Says why the pin cannot be moved without being told where to."""


def parse_requirement(text: str) -> Requirement:
    """A requirement of wheelweld, from one as pip takes it: by name, by URL or by path."""
    text = text.strip()
    if re.match(r"[a-z][a-z0-9+]+://", text):
        text = f"{_NAME} @ {text}"
    elif re.match(r"[^@]*[/\\]|\.|[^@]*\.(whl|tar\.gz)$", text):
        if not Path(text).expanduser().exists():
            raise UsageError(f"there is no file or folder {text!r}", fix=_FIX)
        text = f"{_NAME} @ {Path(text).expanduser().resolve().as_uri()}"
    try:
        requirement = Requirement(text)
    except InvalidRequirement as error:
        raise UsageError(f"{text!r} is not a requirement", fix=_FIX) from error
    if canonicalize_name(requirement.name) != _NAME or requirement.marker:
        raise UsageError(f"{text!r} is not a plain requirement of {_NAME}", fix=_FIX)
    # Anything else could end the line or the string that it is written into.
    if requirement.url and not re.fullmatch(r"[a-z][a-z0-9+]+:[!#-\[\]-~]+", requirement.url):
        raise UsageError(f"{requirement.url!r} is not a URL", fix=_FIX)
    if requirement.url:  # pip 23 wants a host in it
        requirement.url = re.sub(r"^(\w+\+file://)(?=/)", r"\1localhost", requirement.url)
    return requirement


def new_pin(root: Path, given: Requirement | None) -> Change:
    """A whole new file that names `given`, or else the source of the running wheelweld."""
    if given:
        pin = Requirement(str(given))
    elif origin := _origin():
        pin = origin.requirement
    else:
        cause = (
            "cannot tell where this wheelweld came from, so the generated files cannot install it"
        )
        raise UsageError(cause, fix=_FIX)
    pin.extras = {*pin.extras, "nox", "release"}
    text = f"# The wheelweld that noxfile.py and the workflows install.\n{pin}\n"
    return Change(root / REQUIREMENTS_FILE, Outcome.CREATED, text, _note_on(pin))


def move_pin(root: Path, given: Requirement | None) -> Change:
    """Point the pin at `given`, or else at the running wheelweld. The rest of the file stays."""
    path = root / REQUIREMENTS_FILE
    text = read_text(path)
    lines = list(_PIN_LINE.finditer(text))
    old = _plain_requirement(lines[0][1]) if len(lines) == 1 else None
    if old is None:
        return _unreadable_pin(root, given)
    try:
        source = given or _source_of_running(old)
    except _UnmovableError as why:
        return _stale_pin(path, str(why), _SET_IT)
    except WheelweldError as error:
        error.file = path
        raise
    new = Requirement(str(old))
    new.url, new.specifier, new.extras = source.url, source.specifier, old.extras | source.extras
    if new == old:
        return Change(path, Outcome.UNCHANGED)
    text = text[: lines[0].start(1)] + str(new) + text[lines[0].end(1) :]
    if b"\r\n" in path.read_bytes():
        text = text.replace("\n", "\r\n")
    note = _note_on(new) or f"now {_shown(new)}"
    return Change(path, Outcome.EDITED, text, f"{note}; it was {_shown(old)}")


def newer_wheelweld_error(cause: str, file: Path | None = None) -> WheelweldError:
    """Whoever has an older wheelweld than the repository's must not downgrade it by accident."""
    fix = f"upgrade wheelweld. To go back to this one on purpose, {_SET_IT}"
    return WheelweldError(f"{cause}, and this is {__version__}", fix=fix, file=file)


def _source_of_running(pin: Requirement) -> Requirement:
    """The running wheelweld, from the place that `pin` uses: CI may have access to no other."""
    if not pin.url:
        return _release_on_index(pin)
    origin = _origin()
    if origin is None:
        raise _UnmovableError("nothing says where this wheelweld came from")
    if _is_local(origin.requirement) and not _is_local(pin):
        raise _UnmovableError("this wheelweld came from a path that CI cannot reach")
    old, new = _URL.fullmatch(pin.url), _URL.fullmatch(origin.requirement.url or "")
    if old and new and old["vcs"] and _repository(old) == _repository(new):
        pinned = old["revision"] or ""
        is_same_commit = len(pinned) >= _SHORT_COMMIT and new["revision"].startswith(pinned)
        if is_same_commit or old["revision"] == origin.revision:
            return pin
        return Requirement(f"{_NAME} @ {old['start']}@{new['revision']}{new['fragment'] or ''}")
    if _is_local(pin):
        return origin.requirement
    if old and new and not (old["vcs"] or new["vcs"]) and old["host"] == new["host"]:
        return origin.requirement  # another archive on the same server
    raise _UnmovableError(f"this wheelweld came from another place, {_shown(origin.requirement)}")


def _release_on_index(pin: Requirement) -> Requirement:
    if pin.specifier.contains(__version__, prereleases=True):
        return pin
    for bound in pin.specifier:
        is_lower_bound = bound.operator in ("==", ">=", ">", "~=")
        if is_lower_bound and Version(bound.version.removesuffix(".*")) > Version(__version__):
            raise newer_wheelweld_error(f"it asks for {_shown(pin)}")
    release = Requirement(_NAME)
    release.specifier = SpecifierSet(f"=={__version__}")
    return release


def _plain_requirement(text: str) -> Requirement | None:
    """None for a line with options, such as --hash, or one that goes on in the next."""
    try:
        return Requirement(text)
    except InvalidRequirement:
        return None


def _unreadable_pin(root: Path, given: Requirement | None) -> Change:
    path = root / REQUIREMENTS_FILE
    cause, fix = f"it has no one plain line `{_NAME} @ URL` or `{_NAME}==X.Y`", "edit it by hand"
    if given:
        raise WheelweldError(cause, fix=fix, file=path)
    if (origin := _origin()) and origin.requirement.url == root.resolve().as_uri():
        return Change(path, Outcome.UNCHANGED)  # wheelweld's own repository installs itself
    return _stale_pin(path, cause, fix)


def _stale_pin(path: Path, why: str, fix: str) -> Change:
    warning = (
        f"{REQUIREMENTS_FILE.as_posix()} was not moved: {why}. If it names another wheelweld than "
        f"this {__version__}, CI will fail at `wheelweld init --check`.\n  fix: {fix}"
    )
    return Change(path, Outcome.KEPT, warning=warning)


def _origin() -> _Origin | None:
    installed = next(iter(metadata.distributions(name=_NAME)), None)
    text = installed.read_text("direct_url.json") if installed else None
    if not text:
        return None
    record = json.loads(text)
    url, fragments = record["url"], []
    vcs = record.get("vcs_info", {})
    if vcs:
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if digest := record.get("archive_info", {}).get("hashes", {}).get("sha256"):
        fragments.append(f"sha256={digest}")
    if subdirectory := record.get("subdirectory"):
        fragments.append(f"subdirectory={subdirectory}")
    if fragments:
        url = f"{url.partition('#')[0]}#{'&'.join(fragments)}"
    return _Origin(parse_requirement(url), vcs.get("requested_revision"))


def _repository(url: re.Match[str]) -> tuple[str | None, str, str]:
    """The same for a repository over HTTPS and over SSH."""
    return url["vcs"], url["host"].lower(), url["path"].rstrip("/").removesuffix(".git")


def _is_local(requirement: Requirement) -> bool:
    return bool(re.match(r"(\w+\+)?file:", requirement.url or ""))


def _note_on(pin: Requirement) -> str:
    return f"names {pin.url}, which other machines cannot reach" if _is_local(pin) else ""


def _shown(pin: Requirement) -> str:
    """Without a password or token."""
    return re.sub(r"//[^/]*@", "//", pin.url) if pin.url else f"{_NAME}{pin.specifier}"
