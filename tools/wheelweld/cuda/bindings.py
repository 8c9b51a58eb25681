"""Which releases of cuda-bindings go with a build."""

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from wheelweld.config.versions import Cuda


def floor_of(cuda: Cuda, built_against: str | None = None) -> str:
    """The oldest bindings that a build may run beside.

    `built_against` is the X.Y of the toolkit, where the user's own stands in for the declared one.
    """
    return cuda.floor or f"{built_against or cuda.minor_release}.0"


def bindings_to_test(
    choice: str, toolkit: str, floor: str | None, pin: SpecifierSet | None = None
) -> SpecifierSet:
    """The releases to test beside, within the wheels' `floor` and another package's `pin`.

    For the choices `floor` and `newest` that is the whole range, of which the installer takes an
    end. For `minor` it is the toolkit's minor, or else the nearest that is allowed.
    """
    major, minor = Version(toolkit).major, Version(toolkit).minor
    allowed = SpecifierSet(f">={floor or major},<{major + 1}") & (pin or "")
    if choice == "minor":
        for near in sorted(range(100), key=lambda other: abs(other - minor)):
            if any(f"{major}.{near}.{patch}" in allowed for patch in range(100)):
                return allowed & f"=={major}.{near}.*"
    return allowed
