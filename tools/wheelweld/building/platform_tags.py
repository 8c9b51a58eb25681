"""Giving a wheel that holds a binary the tag of its platform, where its backend did not."""

import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from pathlib import Path

from merge_wheels._errors import Faults
from merge_wheels._read.archive import Archive
from merge_wheels._read.wheel import open_wheel
from merge_wheels._write.wheel import Content, write_wheel
from wheelweld import process
from wheelweld.building.binaries import cached_binaries
from wheelweld.building.builder import BuildRequest
from wheelweld.building.spec import BuildSpec, CachePolicy
from wheelweld.config.platforms import host_platform
from wheelweld.config.targets import Target
from wheelweld.files import copy_into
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


def with_installable_siblings(request: BuildRequest, folder: Path) -> BuildRequest:
    """With copies that install here, whatever they were built for, to lend headers and .pxd."""

    def retagged(wheel: Path) -> Path:
        copy = copy_into(wheel, folder)
        tags = ["--python-tag=py3", "--abi-tag=none", "--platform-tag=any"]
        name = process.run([sys.executable, "-P", "-m", "wheel", "tags", *tags, copy])
        return copy.with_name(name.strip())

    siblings = {name: wheel and retagged(wheel) for name, wheel in request.siblings.items()}
    return replace(request, siblings=siblings)


def _expanded(python: str, abi: str, platform: str) -> list[str]:
    return ["-".join(tag) for tag in product(*(p.split(".") for p in (python, abi, platform)))]


def _pythons_of(paths: Iterable[str]) -> set[str]:
    """The ABI tags in the names of the extension modules among `paths`."""
    return {f"cp{match[1]}" for match in map(_MODULE_FOR_ONE_PYTHON.search, paths) if match}
