"""Says which builds this wheel holds, what the machine has, and which build is picked and why."""

from __future__ import annotations

import argparse
import os
import platform
import sys
from collections.abc import Iterator
from importlib import metadata
from typing import TYPE_CHECKING

from . import (
    OVERRIDE,
    PACKAGE,
    choose,
    driver_cuda,
    in_site,
    installed_bindings,
    pointing_to_report,
    selector,
    torch_cuda,
)
from ._advice import install_command
from ._gpus import compute_capabilities
from ._libraries import locate

if TYPE_CHECKING:
    from . import Choice, CudaBuild


def main() -> int:
    parser = argparse.ArgumentParser(prog=f"python -m {PACKAGE}", description=__doc__)
    parser.add_argument(
        "--nuitka", action="store_true", help="print the options that make Nuitka copy the builds"
    )
    builds = list(selector.builds.values())
    site = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    if parser.parse_args().nuitka:
        print(*_nuitka_options(builds, site), sep="\n")
        return 0

    try:  # first, as looking at the bindings may import them, which sways the choice
        choice: Choice | ImportError = choose(builds)
    except ImportError as error:
        choice = error
    project = selector.newest.project
    print(f"{project} {_version_of(project)} in {site}")
    print(f"Python {platform.python_version()} on {platform.platform()}")
    print("\nBuilds", *map(_describe, builds), sep="\n  ")
    print("\nFound", *(f"{what:<22}{found}" for what, found in _findings(builds)), sep="\n  ")
    if isinstance(choice, ImportError):
        print(f"\nPicks no build. {_without_pointer(str(choice))}")
        return 1
    print(f"\nPicks the CUDA {choice.build.major} build, because {choice.reason}.")
    if not all(locate(name, choice.build) for name in choice.build.linked()):
        print(f"For the libraries that it lacks, run:\n  {install_command(choice.build)}")
    if warning := choice.warning or choice.warning_for_torch:
        print(f"Warning: {_without_pointer(warning)}")
    return 0


def _describe(build: CudaBuild) -> str:
    facts = [f"built against CUDA {build.toolkit}"] if build.toolkit else []
    bindings = f"cuda-bindings {build.floor} or newer" if build.floor else "no cuda-bindings"
    facts.append(f"needs {bindings}")
    if build.linked():
        facts.append(f"links {', '.join(build.linked())}")
    if build.torch_floor:
        facts.append(f"needs torch {build.torch_floor} or newer")
    if build.wheel:
        facts.append(f"in {build.wheel} {_version_of(build.wheel) or '(not installed)'}")
    torch = f", torch {build.torch}" if build.torch else ""
    return f"CUDA {build.major}{torch}: {'; '.join(facts)}"


def _findings(builds: list[CudaBuild]) -> Iterator[tuple[str, str]]:
    driver, torch, cuda = driver_cuda(), _version_of("torch"), torch_cuda()
    yield "driver", f"supports CUDA {driver}" if driver else "none"
    if capabilities := compute_capabilities():
        yield "GPUs", "compute capability " + ", ".join("{}.{}".format(*c) for c in capabilities)
    yield "cuda-bindings", installed_bindings() or "none"
    if cuda or torch:
        yield "torch", f"{torch or 'installed'}, {f'for CUDA {cuda}' if cuda else 'without CUDA'}"
    else:
        yield "torch", "none"
    yield OVERRIDE, os.environ.get(OVERRIDE) or "not set"
    for name, build in {name: b for b in builds for name in b.linked()}.items():
        path = locate(name, build) or "not found"
        yield f"{name} ", "on the system's search path" if path == name else path


def _nuitka_options(builds: list[CudaBuild], site: str) -> list[str]:
    """Its data options skip code and binaries, unless a raw folder or a single file is named."""
    options = set()
    for build in builds:
        if build.wheel and not _version_of(build.wheel):
            continue
        for copy in map(build.copy_of, build.whole):
            options.add(f"--include-raw-dir={in_site(site, copy)}={copy}")
        files = [build.find_file(site, stem) for stem in build.modules]
        files += [in_site(site, path) for paths in build.libraries.values() for path in paths]
        if build.wheel:
            files.append(os.path.join(site, PACKAGE, f"{build.major_label}.txt"))
        for file in filter(None, files):
            path = os.path.relpath(file, site).replace(os.sep, "/")
            if not any(path.startswith(f"{root}.cu") for root in build.whole):
                options.add(f"--include-data-files={file}={path}")
    return sorted(options)


def _version_of(project: str) -> str:
    try:
        return metadata.version(project)
    except metadata.PackageNotFoundError:
        return ""


def _without_pointer(message: str) -> str:
    return message.removesuffix(pointing_to_report("").strip()).rstrip()


if __name__ == "__main__":
    sys.exit(main())
