"""What PyPI would refuse, and what could not be installed from it.

`twine check` sees little of this, and an upload stops half way.
"""

import io
import re
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from email.utils import getaddresses
from functools import partial
from urllib.parse import urlsplit

from packaging.metadata import Metadata
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelweld.building.distributions import Distribution, archive_members, metadata_of
from wheelweld.checking.size import over_limit, size_notes
from wheelweld.config.project import Package
from wheelweld.config.targets import Target
from wheelweld.environments.downloads import resolve
from wheelweld.environments.programs import require_module
from wheelweld.environments.uv import UnresolvableError
from wheelweld.errors import WheelweldError, suggest

_LONGEST_SUMMARY = 512
_LONGEST_LABEL = 32
_ADDRESS = re.compile(r"[^@\s]+@[^@\s.]+(\.[^@\s.]+)+")
_PRIVATE = "Private ::"
_UNKNOWN = re.compile("unrecognized field|not a valid metadata version")
_UPGRADE = "if that is newer than the `packaging` beside wheelweld, upgrade packaging"

Faults = Iterator[tuple[str, str]]  # the cause, and a fix if there is one


def upload_faults(package: Package, distribution: Distribution) -> list[WheelweldError]:
    """The messages do not name the file, so that a fault of all its files is reported once."""
    try:
        metadata = Metadata.from_email(metadata_of(distribution.path))
    except ExceptionGroup as invalid:
        faults = [
            (f"its metadata: {error}", _UPGRADE if _UNKNOWN.search(str(error)) else "")
            for error in invalid.exceptions
        ]
    else:
        faults = [*_field_faults(metadata), *_classifier_faults(metadata)]
        faults += [*_description_faults(metadata), *_licence_faults(metadata, distribution)]
    return [
        WheelweldError(f"PyPI refuses {cause}", file=package.pyproject_file, fix=fix)
        for cause, fix in faults
    ]


def upload_warnings(package: Package, distribution: Distribution) -> Iterator[str]:
    """What PyPI refuses as a rule, though the user may have arranged otherwise."""
    if distribution.is_wheel:
        yield from size_notes(distribution.path, package.settings)
    elif warning := over_limit(distribution.path, package.settings):
        yield warning
    if f"\nClassifier: {_PRIVATE}".encode() in metadata_of(distribution.path):
        yield f"{package.name} has a '{_PRIVATE}' classifier, so PyPI will refuse it"


def _field_faults(metadata: Metadata) -> Faults:
    if len(metadata.summary or "") > _LONGEST_SUMMARY:
        yield f"a description of over {_LONGEST_SUMMARY} characters", "move some to the readme"
    for _, address in getaddresses([metadata.author_email or "", metadata.maintainer_email or ""]):
        if address and not _ADDRESS.fullmatch(address):
            yield f"the e-mail address '{address}'", "correct it"
    urls = metadata.project_urls or {}
    for label in urls:
        if len(label) > _LONGEST_LABEL:
            yield f"the URL label '{label}'", f"keep it to {_LONGEST_LABEL} characters"
    for url in (*urls.values(), metadata.home_page, metadata.download_url):
        if url is not None and (urlsplit(url).scheme not in ("http", "https") or " " in url):
            yield f"the URL '{url}'", "start it with https://, and leave no space in it"


def _classifier_faults(metadata: Metadata) -> Faults:
    if not metadata.classifiers:
        return
    require_module("trove_classifiers", extra="release")
    from trove_classifiers import classifiers, deprecated_classifiers

    for classifier in metadata.classifiers:
        if classifier in deprecated_classifiers:
            instead = " or ".join(f"'{other}'" for other in deprecated_classifiers[classifier])
            yield f"the old classifier '{classifier}'", f"use {instead}" if instead else "remove it"
        elif classifier not in classifiers and not classifier.startswith(_PRIVATE):
            nearest = suggest(classifier, classifiers)
            fix = nearest if nearest.endswith("?") else "remove it."
            yield f"the classifier '{classifier}'", f"{fix} If it is new, upgrade trove-classifiers"


def _description_faults(metadata: Metadata) -> Faults:
    """Markdown and plain text always render. With no type stated, it is reStructuredText."""
    kind = metadata.description_content_type or "text/x-rst"
    if not (metadata.description or "").strip() or not kind.startswith("text/x-rst"):
        return
    require_module("readme_renderer", extra="release")
    from readme_renderer import rst

    complaints = io.StringIO()
    if rst.render(metadata.description or "", stream=complaints) is None:
        first = complaints.getvalue().strip().partition("\n")[0].replace("<string>:", "line ")
        fix = "correct it; or, if it is Markdown, give it the content type text/markdown"
        yield f"a readme that is not valid reStructuredText ({first})", fix


def _licence_faults(metadata: Metadata, distribution: Distribution) -> Faults:
    if metadata.license_expression and metadata.license:
        yield "both License and License-Expression", "state the licence as an expression alone"
    if tuple(map(int, metadata.metadata_version.split("."))) < (2, 4):
        return
    folder = r"[^/]+\.dist-info/licenses/" if distribution.is_wheel else "[^/]+/"
    members = archive_members(distribution.path)
    for name in metadata.license_files or ():
        if not any(re.fullmatch(folder + re.escape(name), member) for member in members):
            kind = "a wheel" if distribution.is_wheel else "an sdist"
            yield f"{kind} that lacks the licence file '{name}'", "have the backend pack it"


def sibling_faults(
    distribution: Distribution, left_out: Collection[str], targets: Sequence[Target]
) -> Iterator[WheelweldError]:
    """Users get the siblings `left_out` from the index. Each pin on one that it cannot meet."""
    served = list(filter(distribution.supports, targets))
    for requirement in distribution.requires:
        name = canonicalize_name(requirement.name)
        if name not in left_out or requirement.url:
            continue
        with ThreadPoolExecutor(4) as pool:
            found = pool.map(partial(_release_for, requirement), served)
            lacking = [target for target, met in zip(served, found, strict=True) if met is None]
        if lacking:
            newest = _release_for(Requirement(name), lacking[0])
            has = f"only has {name} {newest}" if newest else f"has no {name}"
            where = "" if lacking == served else f" for {'; '.join(map(str, lacking))}"
            yield WheelweldError(
                f"{distribution.name} requires {name}{requirement.specifier}, "
                f"and the index {has}{where}",
                fix=f"release {name} first",
            )


def _release_for(requirement: Requirement, target: Target) -> str | None:
    """The version that meets it: "" if the target has no need of it, `None` if there is none."""
    wanted = Requirement(str(requirement))
    if "extra" in str(wanted.marker):  # the users of an extra count too
        wanted.marker = None
    try:
        pins = resolve([str(wanted)], target, "--no-deps", purpose=f"find {wanted} for {target}")
    except UnresolvableError:
        return None
    return next((pin.version for pin in pins.values()), "")
