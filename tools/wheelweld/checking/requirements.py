"""What can be told of the wheels that a wheel requires, while they are not at hand."""

import re
from collections.abc import Iterable

from packaging.utils import canonicalize_name

from wheelweld.checking.archive import Archive
from wheelweld.checking.views import View

_OPTIONAL = re.compile(r'extra == "(?!cu(?:da)?\d\d")')
# What the name of a project or of a library has around the word that the two share.
_DRESSING = re.compile(r"^(?:lib|nvidia-)|-cu(?:da)?\d\d\w?$|\d+$")
_LOADS_ITS_LIBRARIES = r"\b{}\.load_\w*librar\w+\("


def unseen_requirements(wheel: Archive, providers: Iterable[Archive]) -> set[str]:
    """The projects that are installed with `wheel`, and that are none of the `providers`."""
    archives = [wheel, *providers]
    required = {
        canonicalize_name(needed.name)
        for archive in archives
        for needed in archive.requirements
        if not _OPTIONAL.search(str(needed.marker))
    }
    return set(required - {archive.name for archive in archives})


def may_supply(project: str, library: str) -> bool:
    """Whether the two share a name, as librmm-cu12 and librmm.so do, or mkl and mkl_rt.2.dll."""
    words = re.split(r"[-_]", library.partition(".")[0].lower())
    starts = ("".join(words[:count]) for count in range(1, len(words) + 1))
    return squashed(_undressed(project)) in map(_undressed, starts)


def loads_libraries_of(archive: Archive, view: View, project: str) -> bool:
    """Whether the wheel has `project` load its libraries, and with them all that they need."""
    package = re.sub(r"-cu\d\d$", "", project).replace("-", "_")
    call = re.compile(_LOADS_ITS_LIBRARIES.format(re.escape(package)))
    return view.has_code(archive, call, package)


def squashed(name: str) -> str:
    return re.sub(r"[-_.]", "", name).lower()


def _undressed(name: str) -> str:
    return _DRESSING.sub("", name)
