"""The user's index, for what pip still fetches in a container, as in before-build."""

import re
import shutil
from pathlib import Path, PurePath
from urllib.parse import urlsplit

from wheelweld.environments.index_settings import index_settings

_THIS_MACHINE = re.compile(r"(.+\.)?localhost|127(\.\d+){3}|::1|")


def pip_configuration() -> str:
    """The text of the container's pip.conf. It may hold a password, so no file here gets it."""
    settings = index_settings()
    given = settings.variables
    options = {
        "index-url": _reachable(given.get("UV_DEFAULT_INDEX") or given.get("UV_INDEX_URL")),
        "extra-index-url": _reachable(given.get("UV_INDEX"), given.get("UV_EXTRA_INDEX_URL")),
        "trusted-host": given.get("UV_INSECURE_HOST"),
        "no-index": "yes" if "--no-index" in settings.options else None,
        "find-links": _reachable(*given.get("UV_FIND_LINKS", "").split(",")),
    }
    lines = [f"{option} = {value}\n" for option, value in options.items() if value]
    return "".join(["[global]\n", *lines])


def hand_in_index(folder: Path, seen_at: PurePath) -> dict[str, str]:
    """Put pip's certificates in `folder`. Returns the variables that name them and its pip.conf."""
    given = index_settings().variables
    variables = {"PIP_CONFIG_FILE": str(seen_at / "pip.conf")}
    # A variable, to outrank the one that cibuildwheel sets.
    if Path(certificates := given.get("PIP_CERT") or given.get("SSL_CERT_FILE", "")).is_file():
        shutil.copyfile(certificates, folder / "certificates.pem")
        variables["PIP_CERT"] = str(seen_at / "certificates.pem")
    return variables


def _reachable(*lists: str | None) -> str:
    """Those of the locations that are neither a folder nor a server of this machine."""
    # uv lets an index have a name, as NAME=URL.
    urls = (re.sub(r"^[\w.-]+=", "", url) for listed in lists for url in (listed or "").split())
    return " ".join(
        url for url in urls if not _THIS_MACHINE.fullmatch(urlsplit(url).hostname or "")
    )
