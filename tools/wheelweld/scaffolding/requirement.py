"""Where the generated noxfile and workflows get wheelweld from.

wheelweld is not on the package index, and anyone could publish something else under its name
there. So the bare name is only ever used when the user asks for it.
"""

import json
import re
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from wheelweld.errors import UsageError

_NAME = "wheelweld"
_FIX = "give --requirement a URL such as git+https://HOST/wheelweld@v1.0, a path or wheelweld==X.Y"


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


def installed_requirement() -> Requirement:
    """The source of the running wheelweld, as its installer recorded it."""
    installed = next(iter(metadata.distributions(name=_NAME)), None)
    record = installed.read_text("direct_url.json") if installed else None
    if not record:
        raise UsageError(
            "cannot tell where this wheelweld came from, so the generated files cannot install it",
            fix=_FIX,
        )
    origin = json.loads(record)
    url, fragments = origin["url"], []
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if digest := origin.get("archive_info", {}).get("hashes", {}).get("sha256"):
        fragments.append(f"sha256={digest}")
    if subdirectory := origin.get("subdirectory"):
        fragments.append(f"subdirectory={subdirectory}")
    return parse_requirement(f"{url.partition('#')[0]}#{'&'.join(fragments)}" if fragments else url)


def is_local(requirement: Requirement) -> bool:
    return bool(re.match(r"(\w+\+)?file:", requirement.url or ""))
