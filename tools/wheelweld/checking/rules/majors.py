"""Every major must be there, whole, and linked to its own toolkit."""

from collections import defaultdict
from collections.abc import Iterator

from wheelweld.checking.findings import Code, Finding, majors_of
from wheelweld.checking.subject import Subject
from wheelweld.checking.views import View
from wheelweld.cuda.libraries import outside_library


def dev_build(subject: Subject) -> Iterator[Finding]:
    if subject.wheel.dev:
        message = "was built with --dev, without optimisation"
        yield Finding(Code.DEV_BUILD, subject.archive.path.name, message, "build it without --dev")


def missing_majors(subject: Subject) -> Iterator[Finding]:
    wheel = subject.wheel
    held = f"only for {majors_of(wheel.variants)}" if wheel.variants else "nor names any major"
    for variant in sorted({*subject.expected.variants, *wheel.promised}):
        if any(map(variant.fits, wheel.variants)):
            continue
        yield Finding(
            Code.MISSING_MAJOR,
            subject.archive.path.name,
            f"has no build for CUDA {majors_of([variant])}, {held}",
            "build every major with `wheelweld build`, or name the wanted majors with --cuda",
        )


def missing_modules(subject: Subject) -> Iterator[Finding]:
    for member in subject.wheel.lost:
        message = "is listed in the manifest but is not in the wheel"
        yield Finding(Code.MISSING_MODULE, member, message, "merge the builds again")
    if not subject.wheel.lost:
        yield from _one_sided_modules(subject)


def _one_sided_modules(subject: Subject) -> Iterator[Finding]:
    modules = {view.variant: dict(_modules(subject, view)) for view in subject.wheel.views}
    anywhere = {name: member for found in modules.values() for name, member in found.items()}
    for name, member in anywhere.items():
        if lacking := [variant for variant, found in modules.items() if name not in found]:
            yield Finding(
                Code.MISSING_MODULE,
                member,
                f"is a module that is missing under CUDA {majors_of(lacking, ' and ')}",
                "build it for every major, or waive this code if the difference is meant",
            )


def _modules(subject: Subject, view: View) -> Iterator[tuple[str, str]]:
    for path, member in view.files.items():
        if path.endswith((".py", ".pyd")) or (
            path.endswith(".so") and (binary := subject.archive.binary(member)) and binary.is_module
        ):
            folder, _, file = path.rpartition("/")
            parts = [*filter(None, folder.split("/")), file.partition(".")[0]]
            if all(part.isidentifier() for part in parts):
                yield ".".join(parts).removesuffix(".__init__"), member


def wrong_majors(subject: Subject) -> Iterator[Finding]:
    fix = "build each major in a clean folder, against its own toolkit"
    views = subject.wheel.views
    for view, load in subject.loads:
        # A library that all majors see, and none links, may be meant for one of them alone.
        shared = len(views) > 1 and all(load.root in other.members for other in views)
        if view.variant is None or (shared and not load.binaries[load.root].is_module):
            continue
        major = view.variant.major
        for member, binary in load.binaries.items():
            for name in binary.needed:
                majors = _library_majors(name)
                if majors and major not in majors:
                    message = f"runs under CUDA {major} but links {name}, of CUDA {majors[-1]}"
                    yield Finding(Code.WRONG_MAJOR, member, message, fix)
                elif (found := load.found.get(name)) and found not in view.members:
                    message = f"runs under CUDA {major} but would load {found}"
                    yield Finding(Code.WRONG_MAJOR, member, message, "correct its RPATH")
    if not subject.wheel.variants:
        yield from _mixed_majors(subject, fix)


def _mixed_majors(subject: Subject, fix: str) -> Iterator[Finding]:
    """With no major named, it is still wrong for one load to bring in two."""
    for _, load in subject.loads:
        names: dict[tuple[int, ...], list[str]] = defaultdict(list)
        for binary in load.binaries.values():
            for name in binary.needed:
                if majors := _library_majors(name):
                    names[majors].append(name)
        if names and not set.intersection(*map(set, names)):
            linked = " and ".join(sorted(found[0] for found in names.values()))
            message = f"links {linked}, which belong to different CUDA majors"
            yield Finding(Code.WRONG_MAJOR, load.root, message, fix)


def _library_majors(file_name: str) -> tuple[int, ...]:
    return library.majors if (library := outside_library(file_name)) else ()
