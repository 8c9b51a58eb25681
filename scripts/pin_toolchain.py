"""Choose the conda-forge packages of the sysroot builder and of nvcc's gcc, and pin them anew."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from rattler import BuildString, Gateway, GenericVirtualPackage, PackageName, Version, solve

from wheelweld.cuda import pins
from wheelweld.cuda.conda_forge import channel

X86, ARM = "linux-64", "linux-aarch64"
# By the machine that it runs on, and the one that it compiles for. nvcc 12.9 takes none after 14.
GCC = {(X86, X86): "14.3", (X86, ARM): "14.3", (ARM, ARM): "13.4"}
# For an nvcc that rejects the machine's own. CUDA takes gcc 12 from 12.0, and 13 from 12.4.
NVCC_HOSTS = {X86: ["11.4", "12.4", "13.4", GCC[X86, X86]], ARM: [GCC[ARM, ARM]]}
_BOTH = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"]
PYTHONS = {X86: [*_BOTH, "3.15"], ARM: _BOTH}
# gcc 7's are the oldest that manylinux_2_28 allows. conda-forge has none that old for aarch64.
RUNTIME = {X86: ["libstdcxx-ng 7.5.*", "libgcc-ng 7.5.*"]}


class Wanted(NamedTuple):
    name: str
    subdir: Any
    specs: list[str]


def gcc_specs(target: str, version: str) -> list[str]:
    return [f"gxx_impl_{target} {version}.*", f"sysroot_{target} 2.28.*"]


def wanted() -> Iterator[Wanted]:
    for (host, target), version in GCC.items():
        yield Wanted(pins.gcc_set(host, target), host, gcc_specs(target, version))
    for platform, versions in NVCC_HOSTS.items():
        for version in versions:
            name = pins.nvcc_host_set(platform, int(version.partition(".")[0]))
            yield Wanted(name, platform, gcc_specs(platform, version))
    for platform, specs in RUNTIME.items():
        yield Wanted(pins.runtime_set(platform), platform, specs)
    for platform, versions in PYTHONS.items():
        for version in versions:
            build = "*_cp*t" if version.endswith("t") else "^.*_(cpython|cp[0-9]+)$"
            spec = f"python[version='{version.removesuffix('t')}.*', build='{build}']"
            yield Wanted(pins.python_set(platform, version), platform, [spec])


async def main() -> None:
    gateway, sets = Gateway(), defaultdict(list)
    machine = [
        GenericVirtualPackage(PackageName(name), Version(version), BuildString("0"))
        for name, version in {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}.items()
    ]
    for name, subdir, specs in wanted():
        records = await solve(
            [channel()],
            specs,
            gateway,
            platforms=[subdir, "noarch"],
            virtual_packages=machine,
            # With ICU, sqlite3 would need a newer C++ library than the one that imports are under.
            constraints=["icu <0"],
        )
        for record in records:
            assert record.sha256
            sets[f"{record.subdir}/{record.file_name} {record.sha256.hex()}"].append(name)
    lines = [f"{package} {' '.join(names)}\n" for package, names in sorted(sets.items())]
    heading = "# Written by scripts/pin_toolchain.py: each package, its SHA-256, and its sets.\n"
    pins.FILE.write_text("".join([heading, *lines]), encoding="utf-8")


if __name__ == "__main__":
    asyncio.run(main())
