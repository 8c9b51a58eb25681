"""What this machine has. Nothing here initialises CUDA or imports torch."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

# Where a toolkit, or one of NVIDIA's wheels, keeps its libraries.
LIBRARY_FOLDERS = (
    ["bin/x86_64", "bin/x64", "bin", "nvvm/bin/x64", "nvvm/bin", "extras/CUPTI/lib64"]
    if sys.platform == "win32"
    else ["lib", "lib64", "nvvm/lib64", "extras/CUPTI/lib64"]
)


def driver_cuda() -> "str | None":
    """The newest CUDA that the driver supports, as X.Y. It answers with no `cuInit`."""
    try:
        import ctypes

        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
        version = ctypes.c_int()
        failed = driver.cuDriverGetVersion(ctypes.byref(version))  # as the toolkit's stub does
    except (ImportError, OSError, AttributeError):
        return None
    major, rest = divmod(version.value, 1000)
    return None if failed or not major else f"{major}.{rest // 10}"


def has_open_kernel_module() -> bool:
    """That kind of the Linux driver runs only GPUs of compute capability 7.5 and up."""
    try:
        with open("/proc/driver/nvidia/version", "rb") as version:
            return b"Open Kernel Module" in version.read()
    except OSError:
        return False


def loaded_torch_cuda() -> "str | None":
    """The CUDA that torch was built for, if it has been imported and is a CUDA build."""
    cuda = getattr(sys.modules.get("torch.version"), "cuda", None)
    if cuda is None and (torch := sys.modules.get("torch")):
        cuda = getattr(vars(torch).get("version"), "cuda", None)
    return cuda if isinstance(cuda, str) else None


def torch_cuda() -> "str | None":
    """The same for a torch that is only installed, so that the order of imports is no matter."""
    cuda = loaded_torch_cuda() or torch_setting("cuda")
    return cuda if release_of(cuda or "") else None


def torch_setting(wanted: str) -> "str | None":
    """A string of `torch.version`, which is read and not imported."""
    if loaded := sys.modules.get("torch.version"):
        value = getattr(loaded, wanted, None)
        return str(value) if value else None
    if file := next(on_import_path("torch", "version.py"), None):
        with open(file, encoding="latin-1") as lines:
            for line in lines:
                name, _, text = line.partition("=")  # as in cuda: Optional[str] = '13.0'
                if name.partition(":")[0].strip() == wanted and text.strip() != "None":
                    return text.strip(" '\"\r\n")
    return None


def imported_bindings() -> "str | None":
    """The version of cuda.bindings. Raises whatever broken bindings raise."""
    try:
        import cuda.bindings  # noqa: F401
    except ModuleNotFoundError as error:
        if error.name in ("cuda", "cuda.bindings"):
            return None
        raise
    bindings = sys.modules["cuda.bindings"]
    if hasattr(bindings, "__version__"):
        return str(bindings.__version__)
    # An uninstall can leave the folder behind, which imports as an empty namespace.
    return "of unknown version" if getattr(bindings, "__file__", None) else None


def installed_bindings() -> "str | None":
    """The same for a package that does not use them: no import where a record tells, no error."""
    if "cuda.bindings" not in sys.modules:
        folder = next(on_import_path("cuda", "bindings"), None)
        if folder is None:
            return None
        if version := _recorded_version("cuda_bindings", os.path.dirname(os.path.dirname(folder))):
            return version
        if any(on_import_path("cuda.py")):
            return None  # which is the user's own, and not for us to run
    try:
        return imported_bindings()
    except Exception:
        return None


def installed_toolkit() -> "str | None":
    """The version of cuda-toolkit. pip leaves an earlier major's libraries behind, but not that."""
    sites = map(os.path.dirname, on_import_path("nvidia"))
    return next(filter(None, (_recorded_version("cuda_toolkit", site) for site in sites)), None)


def _recorded_version(project: str, site: str) -> "str | None":
    for name in os.listdir(site):
        if name.startswith(f"{project}-") and name.endswith(".dist-info"):
            return name.removeprefix(f"{project}-").removesuffix(".dist-info")
    return None


def wheel_folders(major: int) -> "Iterator[str]":
    """From 13 on, NVIDIA's wheels share nvidia/cu13. Before, each had a folder of its own."""
    for nvidia in on_import_path("nvidia"):
        parts = [f"cu{major}"]  # NVIDIA's name for it, and not our label
        if major < 13 and os.path.isdir(nvidia):
            parts = [part for part in sorted(os.listdir(nvidia)) if not part[2:].isdigit()]
        yield from (os.path.join(nvidia, part, sub) for part in parts for sub in LIBRARY_FOLDERS)
    if sys.platform == "win32":
        yield from on_import_path("torch", "lib")  # which carries its own there


def first_with(name: str, folders: "Iterable[str]") -> "str | None":
    paths = (os.path.join(folder, name) for folder in folders)
    return next((os.path.abspath(path) for path in paths if os.path.isfile(path)), None)


def on_import_path(*parts: str) -> "Iterator[str]":
    paths = (os.path.join(entry or ".", *parts) for entry in sys.path if isinstance(entry, str))
    return filter(os.path.exists, paths)


def release_of(version: str) -> "tuple[int, ...]":
    """`13.1rc1` and `13.1.0+site` give (13, 1, 0), and what is no version gives ()."""
    numbers = version[: len(version) - len(version.lstrip("0123456789."))]
    release = [int(part) for part in numbers.split(".") if part]
    return (*release, 0, 0)[: max(3, len(release))] if release else ()


def major_of(version: "str | None") -> "int | None":
    return next(iter(release_of(version or "")), None)
