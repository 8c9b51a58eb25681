"""What a Cython module cimports, its provider must have, unchanged."""

from collections import defaultdict
from collections.abc import Iterator

from wheelweld.checking.archive import parents_of
from wheelweld.checking.cython.modules import Mismatch, Modules, UnreadError, dotted
from wheelweld.checking.findings import Code, Finding
from wheelweld.checking.subject import Subject
from wheelweld.checking.views import View, Wheel

_FIX = "build against that release, or require one that has what the module was built against"


def broken_cimports(subject: Subject) -> Iterator[Finding]:
    for provider in subject.providers:
        for view in _views_beside(subject.wheel, provider):
            theirs = Modules(provider.archive, provider.view_for(view.major))
            yield from _findings(Modules(subject.archive, view), theirs)


def _views_beside(wheel: Wheel, provider: Wheel) -> list[View]:
    """The builds that would run beside `provider`: those of its majors, if there are any."""
    is_bindings = provider.archive.name == "cuda-bindings"
    majors = (provider.archive.version.major,) if is_bindings else provider.majors
    return [view for view in wheel.views if view.major in majors] or list(wheel.views)


def _findings(ours: Modules, theirs: Modules) -> Iterator[Finding]:
    """One for each module of the provider, with all the modules that it lets down."""
    mismatches: dict[str, Mismatch] = defaultdict(Mismatch)
    members = defaultdict(list)
    packages = _outermost_names(theirs)
    for module, member in ours.view.extension_modules.items():
        try:
            consumer = ours.compiled(module)
        except UnreadError as error:
            content = ours.archive.read(member)
            if theirs.has_cython or any(package.encode() in content for package in packages):
                yield error.finding(member)
            continue
        if not consumer:
            continue
        start_up = consumer.start_up
        if start_up.has_unknown_sources and any(map(consumer.may_mention, packages)):
            yield UnreadError("some imports were not found in the code").finding(member)
        for source in sorted(
            {*start_up.imports, *start_up.imported_types, *start_up.unread_sources}
        ):
            path = source.replace(".", "/")
            if path in ours.view.extension_modules or not theirs.view.owns(path):
                continue
            try:
                if source in start_up.unread_sources and not theirs.is_foreign(path):
                    cause = f"some of what it takes from {source} was not found in the code"
                    yield UnreadError(cause).finding(member)
                imports = start_up.imports.get(source)
                symbols = imports.by_name(theirs.exports(path)) if imports else {}
                types = start_up.imported_types.get(source, {})
                if mismatch := theirs.mismatch(path, symbols, types, ours.archive):
                    mismatches[source].update(mismatch)
                    members[source].append(member)
            except UnreadError as error:
                yield error.finding(member)
    provider = f"{theirs.archive.name} {theirs.archive.version}"
    for source, mismatch in mismatches.items():
        message = f"cimports from {source}, which in {provider} {mismatch}"
        yield from (Finding(Code.BROKEN_CIMPORT, m, message, _FIX) for m in members[source])


def _outermost_names(provider: Modules) -> set[str]:
    """What the name of any module that the provider answers for starts with."""
    packages = (path.rpartition("/")[0] for path in provider.view.files if "/__init__." in path)
    modules = {*packages, *provider.view.extension_modules}
    return {dotted(m) for m in modules if modules.isdisjoint(parents_of(m))}
