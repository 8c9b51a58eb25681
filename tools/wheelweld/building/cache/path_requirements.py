"""Build requirements that are given by path, and so can change under the same name and version."""

import json
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name

from wheelweld.environments.virtual import Environment


def path_requirements(environment: Environment) -> dict[str, Path]:
    """The archive, folder or repository that each was installed from, by name."""
    found = {}
    for record in environment.site_packages.glob("*.dist-info/direct_url.json"):
        name = canonicalize_name(record.parent.name.partition("-")[0])
        url = urlsplit(json.loads(record.read_bytes())["url"])
        if url.scheme == "file":
            path = unquote(url.path)
            found[str(name)] = Path(path[1:] if path[2:3] == ":" else path)  # as in /C:/wheels
    return found
