"""One version for all majors, where a plug-in that reads git also puts the time in it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from merge_wheels._formats.names import split_version
from wheelweld.building.spec import BuildSpec

# Each plug-in's way to be told the version.
_VARIABLES = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",  # hatch-vcs, flit-scm and scikit-build-core too
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
)


def lagging_versions(built: Mapping[BuildSpec, Path]) -> dict[BuildSpec, str]:
    """Each build whose version is behind another major's, with the version that it must have."""
    versions = {s: Version(f.name.split("-")[1]) for s, f in built.items() if s.kind == "wheel"}
    of_all_variants = defaultdict(list)
    for spec, version in versions.items():
        of_all_variants[replace(spec, variant=None)].append(version)
    behind = {}
    for spec, version in versions.items():
        newest = max(of_all_variants[replace(spec, variant=None)])
        # 1.0+cu12 and 1.0+cu13 are meant to differ, and the merger drops the label.
        if version != newest and not split_version(str(newest))[1]:
            behind[spec] = str(newest)
    return behind


def version_variables(version: str | None) -> dict[str, str]:
    return dict.fromkeys(_VARIABLES, version) if version else {}
