"""Which releases of cuda-bindings go with a build."""

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from wheelweld.config.versions import Cuda
from wheelweld.environments.virtual import Environment

# The oldest that a release of torch pins exactly. A higher floor cannot be installed beside it.
_PINNED_BY_TORCH = {12: "12.9.4", 13: "13.0.3"}


def floor_of(cuda: Cuda, built_against: str | None = None) -> str:
    """The oldest bindings that a build may run beside, unless a trial finds torch's pin to do.

    `built_against` is the X.Y of the toolkit, where the user's own stands in for the declared one.
    """
    return cuda.floor or f"{built_against or cuda.minor_release}.0"


def torchs_pin(major: int, toolkit: str) -> str | None:
    """The floor to aim for. None where torch pins none, or one of a later minor than `toolkit`."""
    pin = _PINNED_BY_TORCH.get(major)
    return pin if pin and Version(pin).minor <= Version(toolkit).minor else None


def install_oldest_bindings(environment: Environment, allowed: str) -> str:
    """Returns a requirement of exactly that release, so that nothing can raise it unnoticed."""
    # The floor itself may have no wheel for this Python; users then get the next release.
    lowest = ("--no-deps", "--upgrade", "--resolution=lowest", "--only-binary=cuda-bindings")
    environment.install([allowed], *lowest, purpose=f"install the oldest {allowed}")
    return f"cuda-bindings=={environment.installed()['cuda-bindings']}"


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
