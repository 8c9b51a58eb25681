"""Kernels must be there under every major, and run on every GPU that the project names."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from wheelweld.checking.archive import Archive
from wheelweld.checking.findings import Code, Finding, GpuCode, majors_of
from wheelweld.checking.gpu_targets import GpuTarget
from wheelweld.checking.subject import Subject
from wheelweld.checking.views import View
from wheelweld.config.architectures import Architecture
from wheelweld.cuda.fatbins import KERNEL_FILES, Compression, Fatbin, Image
from wheelweld.cuda.gpus import Release, driver_for_ptx

Images = tuple[Image, ...]  # those of one fatbin

# What a message calls each, and how to do without it.
_COMPRESSIONS = {
    Compression.ZSTD: ("zstd", "compile them with nvcc 12 and no --compress-mode"),
    Compression.CONCAT: ("--concat", "compile them without --concat"),
}


def gpu_code(subject: Subject) -> Iterator[GpuCode]:
    """What each major holds, if any holds kernels."""
    kernels = [(view, _kernels(subject, view)) for view in subject.wheel.views]
    if not any(found for _, found in kernels):
        return
    for view, found in kernels:
        fatbins = [fatbin for held in found.values() for fatbin in held]
        images = [image for fatbin in fatbins for image in fatbin.images]
        targets = _targets(subject, view)
        yield GpuCode(
            view.variant,
            machine_code=_names(i.architecture for i in images if not i.architecture.ptx),
            ptx=_names(i.architecture for i in images if i.architecture.ptx),
            size=sum(fatbin.size for fatbin in fatbins),
            unknown_gpus=tuple(sorted({t.name for t in targets if t.capability is None})),
        )


def unread_kernels(subject: Subject) -> Iterator[Finding]:
    for member, binary in subject.binaries():
        for why in {fatbin.unread for fatbin in binary.fatbins if fatbin.unread}:
            yield Finding(
                Code.UNREAD_KERNELS,
                member,
                f"has a fatbin that cannot be read, so its kernels were not judged: {why}",
                "if `cuobjdump --all-fatbin` reads it, upgrade wheelweld or waive this code; "
                "if not, build it again",
            )


def uncovered_gpus(subject: Subject) -> Iterator[Finding]:
    for view, member, fatbin in _distinct_fatbins(subject):
        targets = _targets(subject, view)
        if failing := [t for t in targets if t.capability and not _runs(fatbin, t)]:
            yield _uncovered(member, view, fatbin, failing)


def compressed_kernels(subject: Subject) -> Iterator[Finding]:
    for view, member, fatbin in _distinct_fatbins(subject):
        targets = subject.expected.gpus.of_matrix(view.variant, subject.archive.platforms)
        for target in sorted(targets, key=lambda target: target.driver or 0):
            if compression := _beyond_driver(fatbin, target):
                name, fix = _COMPRESSIONS[compression]
                needed = driver_for_ptx(compression.value)
                yield Finding(
                    Code.COMPRESSED_KERNELS,
                    member,
                    f"{_under(view)}kernels that are compressed with {name} need driver {needed}, "
                    f"and the matrix's {target.name} may have {target.driver}",
                    f"{fix}, or give each job a DRIVER of {needed} or newer",
                )
                break


def no_kernels(subject: Subject) -> Iterator[Finding]:
    if subject.expected.kernels and not holds_kernels(subject.archive):
        yield Finding(
            Code.MISSING_KERNELS,
            subject.archive.path.name,
            "has no kernels, though the package's build files compile its .cu files",
            "see what makes the build leave them out, such as a test for a GPU, or waive this code",
        )


def holds_kernels(archive: Archive) -> bool:
    return any(
        member.endswith(KERNEL_FILES) or ((binary := archive.binary(member)) and binary.fatbins)
        for member in archive.members
    )


def one_sided_kernels(subject: Subject) -> Iterator[Finding]:
    views = subject.wheel.views
    kernels = {view.variant: _kernels(subject, view) for view in views}
    lacking = defaultdict(list)
    for view in views:
        for path, member in view.files.items():
            if member not in kernels[view.variant]:
                continue
            for other in views:
                # A library may have another name under another major, and then hold them there.
                same = other.files.get(path)
                if not kernels[other.variant] or (same and same not in kernels[other.variant]):
                    lacking[member].append(other.variant)
    for member, variants in lacking.items():
        yield Finding(
            Code.MISSING_KERNELS,
            member,
            f"has kernels, and the build for CUDA {majors_of(variants, ' and ')} has none",
            "make the build fail when it cannot run nvcc, or waive this code if that is meant",
        )


def _kernels(subject: Subject, view: View) -> dict[str, tuple[Fatbin, ...]]:
    binaries = ((member, subject.archive.binary(member)) for member in sorted(view.members))
    return {member: binary.fatbins for member, binary in binaries if binary and binary.fatbins}


def _targets(subject: Subject, view: View) -> list[GpuTarget]:
    return subject.expected.gpus.of(view.variant, subject.archive.platforms)


def _distinct_fatbins(subject: Subject) -> Iterator[tuple[View, str, Images]]:
    """Those that were read in full. A library may have thousands with the same images."""
    for view in subject.wheel.views:
        for member, fatbins in _kernels(subject, view).items():
            for images in {fatbin.images for fatbin in fatbins if not fatbin.unread}:
                yield view, member, images


def _beyond_driver(fatbin: Images, target: GpuTarget) -> Compression | None:
    """What keeps the target's driver from the image that it would take: machine code, else PTX."""
    fitting = [
        image
        for image in fatbin
        if (target.capability is None or _fits(image, target)) and _driver_knows(image, target)
    ]
    taken = [image for image in fitting if not image.architecture.ptx] or fitting
    best = max(taken, key=lambda image: image.architecture, default=None)
    if best and best.compression and not _is_as_new_as(best.compression.value, target):
        return best.compression
    return None


def _runs(fatbin: Images, target: GpuTarget) -> bool:
    return any(_fits(image, target) and _driver_knows(image, target) for image in fatbin)


def _fits(image: Image, target: GpuTarget) -> bool:
    return target.capability is not None and image.architecture.runs_on(target.capability)


def _driver_knows(image: Image, target: GpuTarget) -> bool:
    return image.toolkit is None or _is_as_new_as(image.toolkit, target)


def _is_as_new_as(toolkit: Release, target: GpuTarget) -> bool:
    needed = driver_for_ptx(toolkit)
    return target.driver is None or (needed is not None and target.driver >= needed)


def _uncovered(member: str, view: View, fatbin: Images, failing: list[GpuTarget]) -> Finding:
    names = ", ".join(dict.fromkeys(target.name for target in failing))
    held = ", ".join(_names(image.architecture for image in fatbin))
    message = f"{_under(view)}kernels for {held} cannot run on {names}"
    too_new = [i.toolkit for i in fatbin if i.toolkit and any(_fits(i, t) for t in failing)]
    if too_new:
        message += ": their PTX needs a driver of CUDA {}.{} or newer".format(*min(too_new))
    wanted = _names(Architecture(target.capability) for target in failing if target.capability)
    fix = (
        f"compile them for {', '.join(wanted)}: in `architectures` of the versions file, or in "
        "the build's own flags if it names any"
    )
    return Finding(Code.UNCOVERED_GPU, member, message, fix)


def _under(view: View) -> str:
    return f"under CUDA {view.variant.major}, " if view.variant else ""


def _names(architectures: Iterable[Architecture]) -> tuple[str, ...]:
    return tuple(map(str, sorted(set(architectures))))
