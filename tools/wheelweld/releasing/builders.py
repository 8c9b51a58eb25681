"""Which builder makes a package's wheel for a target."""

from wheelweld.building.builders.cibuildwheel.configuration import has_own_options
from wheelweld.building.builders.sysroot.toolchains import why_unavailable
from wheelweld.config.platforms import host_platform
from wheelweld.config.project import Package
from wheelweld.config.settings import CIBUILDWHEEL, SYSROOT
from wheelweld.config.targets import Target
from wheelweld.errors import WheelweldError


def builder_for(package: Package, target: Target, asked_for: str | None) -> str:
    """`asked_for` is the value of `--builder`."""
    if target.platform.os != "linux" or host_platform().os != "linux":
        return CIBUILDWHEEL
    obstacle = why_unavailable(package, target)
    if chosen := asked_for or package.settings.builder:
        if chosen == SYSROOT and obstacle:
            raise WheelweldError(obstacle, fix=f"release that part with `--builder {CIBUILDWHEEL}`")
        return chosen
    return CIBUILDWHEEL if obstacle or has_own_options(package) else SYSROOT
