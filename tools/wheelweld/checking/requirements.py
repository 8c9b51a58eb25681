"""What can be told of the wheels that a wheel requires, without reading them."""

import re
from collections.abc import Iterable

from packaging.utils import canonicalize_name

from merge_wheels import Variant
from wheelweld.checking.archive import Archive
from wheelweld.checking.views import View, variant_named

_EXTRA = re.compile(r'extra == "([^"]*)"')
# What the name of a project or of a library has around the part that the two share.
_AFFIXES = re.compile(r"^(?:lib|nvidia-)|\d+$")
_LOADS_ITS_LIBRARIES = r"\b{}\.load_\w*librar\w+\("


def requirements_beyond(wheel: Archive, providers: Iterable[Archive]) -> set[str]:
    """The projects that are installed with `wheel`, and that are none of the `providers`."""
    archives = [wheel, *providers]
    required = {
        canonicalize_name(needed.name)
        for archive in archives
        for needed in archive.requirements
        if all(map(variant_named, _EXTRA.findall(str(needed.marker))))
    }
    return set(required - {archive.name for archive in archives})


def may_supply(project: str, library: str) -> bool:
    """Whether the two share a name, as librmm-cu12 and librmm.so do, or mkl and mkl_rt.2.dll."""
    parts = re.split(r"[-_]", library.partition(".")[0].lower())
    starts = ("".join(parts[:count]) for count in range(1, len(parts) + 1))
    return squashed(_base_name(project)) in map(_base_name, starts)


def loads_libraries_of(archive: Archive, view: View, project: str) -> bool:
    """Whether the wheel has `project` load its libraries, and with them all that they need."""
    package = _without_variant(project).replace("-", "_")
    call = re.compile(_LOADS_ITS_LIBRARIES.format(re.escape(package)))
    return view.has_code(archive, call, package)


def squashed(name: str) -> str:
    return re.sub(r"[-_.]", "", name).lower()


def _base_name(name: str) -> str:
    return _AFFIXES.sub("", _without_variant(name))


def _without_variant(project: str) -> str:
    """`librmm-cu12` gives `librmm`."""
    base, _, last = project.rpartition("-")
    return base if base and Variant.parse_suffix(last) else project
