"""Where the bytes of a wheel that is over the upload limit are, and what would save some."""

import mmap
import shutil
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from merge_wheels import Manifest, Variant, read_manifest
from merge_wheels._formats.documents import MANIFEST_FILE
from wheelweld.checking.archive import Archive, open_archive
from wheelweld.config.architectures import Architecture
from wheelweld.config.settings import Settings

_MIB = 2**20
_SAMPLE = 2 * _MIB  # of each architecture's kernels, which is compressed to estimate the rest


def over_limit(file: Path, settings: Settings) -> str | None:
    """The warning for a wheel or an sdist that PyPI would refuse for its size."""
    size, limit = file.stat().st_size, settings.upload_limit_mib
    if size <= limit * _MIB:
        return None
    project = canonicalize_name(file.name.partition("-")[0])
    return (
        f"{file.name} is {_mib(size)}, over PyPI's limit of {limit} MiB. "
        f"Ask PyPI to raise it for {project}, and set upload-limit-mib in [tool.wheelweld]"
    )


def size_notes(wheel: Path, settings: Settings) -> list[str]:
    """Nothing for a wheel within the limit. All sizes are as they are in the zip file."""
    if not (warning := over_limit(wheel, settings)):
        return []
    with open_archive(wheel) as archive:
        is_merged = f"{archive.dist_info}/{MANIFEST_FILE}" in archive.members
        manifest = read_manifest(wheel) if is_merged else None
        details = [*(_by_variant(archive, manifest) if manifest else ()), *_by_gpu(archive)]
    return ["\n  ".join([warning, *details])]


def _by_variant(archive: Archive, manifest: Manifest) -> Iterator[str]:
    users: dict[str, set[Variant]] = defaultdict(set)
    for build in manifest.builds:
        for member in build.files.values():
            users[member].add(build.variant)
    own, of_major, shared = Counter[Variant](), Counter[Variant | None](), 0
    for member, entry in archive.members.items():
        variants = users[member]
        if len(variants) == 1:
            own[min(variants)] += entry.compress_size
        else:
            shared += entry.compress_size
        majors = {variant.of_major for variant in variants}
        of_major[majors.pop() if len(majors) == 1 else None] += entry.compress_size
    yield f"by variant: {_listed({str(v): own[v] for v in sorted(own)} | {'shared': shared})}"
    if manifest.split is None and len(manifest.majors) > 1:
        largest = max(of_major.values())
        saved = of_major.total() - largest
        yield f"`split = true` would save {_mib(saved)}: its largest wheel would be {_mib(largest)}"


@dataclass
class _Kernels:
    """Those for one architecture."""

    compressed: int = 0  # by nvcc, so that the zip file gains little more
    plain: int = 0
    samples: list[bytes] = field(default_factory=list)  # each from one of the plain ones

    def in_wheel(self) -> int:
        return self.compressed + self._scaled(zlib.compress)

    def if_compressed(self) -> int:
        """LZMA stands in for nvcc's zstd, which Python lacks."""
        import lzma

        return self.compressed + self._scaled(partial(lzma.compress, preset=2))

    def _scaled(self, compress: Callable[[bytes], bytes]) -> int:
        packed = sum(len(compress(sample)) for sample in self.samples)
        return packed * self.plain // (sum(map(len, self.samples)) or 1)


def _by_gpu(archive: Archive) -> Iterator[str]:
    kernels = _kernels_in(archive)
    if not kernels:
        yield "it has no kernels, so fewer architectures or compressed kernels would save nothing"
        return
    sizes = {str(one): kernels[one].in_wheel() for one in sorted(kernels)}
    yield f"by GPU architecture, about: {_listed(sizes)}"
    if len(sizes) > 1:
        kept = max(sizes, key=sizes.__getitem__)
        yield (
            "each one that is left out of `architectures` in the versions file saves its share: "
            f"{kept} alone would save about {_mib(sum(sizes.values()) - sizes[kept])}"
        )
    if not any(one.plain for one in kernels.values()):
        yield "its kernels are compressed already"
        return
    saved = max(0, sum(sizes.values()) - sum(one.if_compressed() for one in kernels.values()))
    yield (
        f"compressed kernels would save about {_mib(saved)}: give nvcc `-Xfatbin=-compress-all "
        "--compress-mode=size`, which needs a driver of CUDA 12.4 or newer"
    )


def _kernels_in(archive: Archive) -> dict[Architecture, _Kernels]:
    found: dict[Architecture, _Kernels] = defaultdict(_Kernels)
    for member in archive.members:
        if not ((binary := archive.binary(member)) and binary.fatbins):
            continue
        with archive.open(member) as stream, (archive.scratch / "kernels").open("w+b") as copy:
            shutil.copyfileobj(stream, copy)
            copy.flush()
            with mmap.mmap(copy.fileno(), 0) as data:
                for extent in (one for fatbin in binary.fatbins for one in fatbin.extents):
                    kernels = found[extent.architecture]
                    if extent.is_compressed:
                        kernels.compressed += extent.size
                        continue
                    if (wanted := min(extent.size, _SAMPLE - kernels.plain)) > 0:
                        kernels.samples.append(data[extent.start : extent.start + wanted])
                    kernels.plain += extent.size
    return found


def _listed(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {_mib(size)}" for name, size in sizes.items())


def _mib(size: int) -> str:
    return f"{size / _MIB:.1f} MiB"
