"""Giving a wheel that holds a binary the tag of its platform, where its backend did not."""

import re
from collections.abc import Iterable
from itertools import product
from pathlib import Path

from merge_wheels._errors import Faults
from merge_wheels._read.archive import Archive
from merge_wheels._read.wheel import open_wheel
from merge_wheels._write.wheel import Content, write_wheel
from wheelweld.building.binaries import cached_binaries
from wheelweld.building.spec import BuildSpec, CachePolicy
from wheelweld.config.platforms import host_platform
from wheelweld.config.targets import Target
from wheelweld.wheels import merger_errors

_MODULE_FOR_ONE_PYTHON = re.compile(r"\.(?:cpython-|cp)(\d+t?)-[\w-]+\.(?:so|pyd)$")


def tagged_for_platform(
    spec: BuildSpec, wheel: Path, output_dir: Path, policy: CachePolicy
) -> Path:
    """`wheel`, or a copy of it in `output_dir` with the right tags.

    A binary for another system or processor is data here, as a launcher for Windows or a cubin is.
    """
    if not wheel.name.endswith("-any.whl"):
        return wheel
    target = Target(spec.platform or host_platform(), spec.python)
    binaries = cached_binaries(spec, wheel, policy).values()
    if all(binary.platform != target.platform.name for binary in binaries):
        return wheel
    return as_platform_wheel(wheel, target, output_dir)


def as_platform_wheel(wheel: Path, target: Target, output_dir: Path) -> Path:
    """Copy `wheel` with the tags of `target`. Its members stay compressed as they are."""
    faults = Faults()
    with merger_errors("the build made a bad wheel"), Archive(wheel) as archive:
        source = open_wheel(archive, faults)
        faults.raise_any()
        name = source.name
        if name.platform == "any":
            name = name._replace(platform=target.platform.sysconfig_name.replace("-", "_"))
        if _pythons_of([*source.root, *source.data]) == {target.abi}:
            name = name._replace(python=target.abi.removesuffix("t"), abi=target.abi)
        source.wheel_file.set("Root-Is-Purelib", ["false"])
        source.wheel_file.set("Tag", _expanded(name.python, name.abi, name.platform))
        files: dict[str, Content] = {**source.root}
        for path, member in source.data.items():
            # The root is platlib from now on, and auditwheel refuses a binary in purelib.
            scheme, _, rest = path.partition("/")
            files[rest if scheme == "purelib" else f"{name.stem}.data/{path}"] = member
        files |= {f"{name.stem}.dist-info/{path}": member for path, member in source.info.items()}
        files[f"{name.stem}.dist-info/WHEEL"] = source.wheel_file.encode()
        return write_wheel(output_dir, name, files, [archive])


def _expanded(python: str, abi: str, platform: str) -> list[str]:
    return ["-".join(tag) for tag in product(*(p.split(".") for p in (python, abi, platform)))]


def _pythons_of(paths: Iterable[str]) -> set[str]:
    """The ABI tags in the names of the extension modules among `paths`."""
    return {f"cp{match[1]}" for match in map(_MODULE_FOR_ONE_PYTHON.search, paths) if match}
