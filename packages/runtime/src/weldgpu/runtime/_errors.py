"""The one exception of the runtime."""

NO_DRIVER = "no NVIDIA driver was found; install it, or give this container the GPU"


class CudaError(RuntimeError):
    """A runtime call failed. `name` is the runtime's, such as cudaErrorMemoryAllocation."""

    def __init__(self, name: str, detail: str) -> None:
        super().__init__(name, detail)
        self.name = name

    def __str__(self) -> str:
        return ": ".join(self.args)


def name_without_driver(status: int) -> str:
    """An error's name, where the runtime cannot ask a driver for it."""
    return "cudaErrorInsufficientDriver" if status == 35 else f"cudaError {status}"
