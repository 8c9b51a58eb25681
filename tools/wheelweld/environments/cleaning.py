"""Freeing the cache."""

from wheelweld.environments.cache import cache_entries, remove_entry
from wheelweld.environments.containers import remove_abandoned_containers
from wheelweld.environments.scratch import remove_abandoned

# The cache folder may be shared with other programs, so only these are ever removed.
_REBUILT = ("builds", "commands", "testbeds", "floors", "releases", "pip")
_DOWNLOADED = ("toolkits", "wheels")


def clean(*, keep_downloads: bool) -> dict[str, int]:
    """The bytes freed of each kind. It waits for the builds that are under way."""
    remove_abandoned()
    remove_abandoned_containers()
    kinds = _REBUILT if keep_downloads else _REBUILT + _DOWNLOADED
    return {kind: sum(map(remove_entry, cache_entries(kind))) for kind in kinds}
