"""Which releases of cuda-bindings go with a build."""

from wheelweld.config.versions import Cuda


def floor_of(cuda: Cuda, built_against: str | None = None) -> str:
    """The oldest bindings that a build may run beside.

    `built_against` is the X.Y of the toolkit, where the user's own stands in for the declared one.
    """
    return cuda.floor or f"{built_against or cuda.minor_release}.0"
