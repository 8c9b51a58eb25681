"""The names that the rules know, but for those of CUDA's and torch's libraries."""

import re
from collections.abc import Callable
from fnmatch import translate
from functools import cache

# Projects whose purpose is to ship the libraries of CUDA and torch.
CUDA_PROJECTS = ("nvidia-*",)
TORCH_PROJECT = "torch"
# Where they put them in site-packages. A search path may lead there without a requirement.
LIBRARY_FOLDERS = ("nvidia", "torch")

# Symbols that only torch's CUDA library exports.
TORCH_CUDA_SYMBOLS = (
    "aoti_torch_cuda_*",
    "aoti_torch_*_cuda_guard",
    "aoti_torch_*_cuda_stream_guard",
    "aoti_torch_get_current_cuda_*",
    "torch_*_cuda_blas_handle",
    "torch_*_cuda_stream*",
    "torch_c10_cuda_*",
    "torch_cuda_*",
    "_ZN3c104cuda*",
    "_ZNK3c104cuda*",
)

# Symbols that the interpreter supplies to a Linux extension.
PYTHON_SYMBOLS = ("Py*", "_Py*")

# Those of torch's C interface, which an extension may take from a torch that it does not link.
TORCH_SYMBOLS = ("aoti_torch_*", "torch_*", *TORCH_CUDA_SYMBOLS)
# All that the driver's libraries and the CUDA runtime export.
CUDA_SYMBOLS = ("cu*", "__cuda*", "nv*", "Nv*", "optix*")

# The libraries of glibc and GCC, which give each of their symbols a version.
VERSIONED_LIBRARIES = (
    "ld-linux*.so.*",
    "ld64.so.*",
    "libanl.so.1",
    "libatomic.so.1",
    "libc.so.6",
    "libdl.so.2",
    "libgcc_s.so.1",
    "libm.so.6",
    "libmvec.so.1",
    "libnsl.so.1",
    "libpthread.so.0",
    "libresolv.so.2",
    "librt.so.1",
    "libstdc++.so.6",
    "libutil.so.1",
)
# The names of the C library and its loader that auditwheel knows in code, not in its policies.
C_LIBRARY_FILES = ("ld-linux*.so.*", "ld64.so.*", "ld-musl-*.so.*", "libc.musl-*.so.1", "libc.so")
# What every Python on glibc has loaded before it loads an extension.
LINKED_BY_PYTHON = ("libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "libutil.so.1")

# What comes with CPython, and the names by which Windows groups its own DLLs.
WINDOWS_PLATFORM_DLLS = (
    *("python3*.dll", "vcruntime140.dll", "vcruntime140_1.dll"),
    *("api-ms-*.dll", "ext-ms-*.dll", "combase.dll"),
)

# The C++ runtime is not part of Windows or CPython, and the first copy loaded serves everyone.
MSVCP_LIBRARIES = ("msvcp140*.dll",)

# Folders that many wheels share. A wheel can name more, in its metadata.
NAMESPACES = ("cuda",)
NAMESPACE_DECLARATIONS = ("extend_path", "declare_namespace")

# Top-level names that belong to a source tree, and to no project in particular.
OF_EVERY_SOURCE_TREE = (
    *(
        f"{folder}/"
        for folder in """
        __pycache__ .git* bench benchmark benchmarks build ci dist doc docs example examples
        notebooks samples scripts src test testing tests tools tutorials venv wheelhouse
        """.split()  # noqa: SIM905
    ),
    *("__init__.py", "conftest.py", "noxfile.py", "setup.py", "test.py", "test_*.py", "tests.py"),
    *("cmakelists.txt", "manifest.in", "pyproject.toml", "setup.cfg"),
    *("license", "license.md", "license.txt", "readme", "readme.md", "readme.rst", "readme.txt"),
)

# Headers that come with C, POSIX, Windows, the compiler, Python or CUDA, and have no folder.
HEADERS = tuple(
    f"{stem}.h*"
    for stem in """
    assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp signal stdalign
    stdarg stdatomic stdbool stddef stdint stdio stdlib string tgmath threads time uchar wchar
    wctype alloca dirent dlfcn elf endian execinfo fcntl fnmatch getopt glob grp iconv ifaddrs
    langinfo libgen link malloc memory netdb poll pthread pwd regex sched semaphore spawn
    strings syslog termios unistd utime
    direct io libloaderapi mmsystem process windows windef winbase winerror winsock* ws2tcpip
    *intrin arm_neon cpuid omp
    python bytesobject compile datetime frameobject longintrepr marshal patchlevel pyconfig pystate
    pythread structmember traceback
    builtin_types cooperative_groups cublas* cucomplex cuda* cudla* cudnn* cufft* cufile cupti*
    curand* cusolver* cusparse* cutensor* device_launch_parameters device_types driver_functions
    driver_types library_types mma nccl npp* nv* surface_types texture_types vector_functions
    vector_types
    """.split()  # noqa: SIM905
)

# An #include that starts with one of these folders names no other project.
OWN_HEADER_FOLDERS = (".", "..", "_[!_]*", "cpp", "csrc", "detail", "inc", "include", "src")

# The machine that a binary declares, by the end of the wheel's platform tag.
MACHINES = {
    "x86_64": "EM_X86_64",
    "aarch64": "EM_AARCH64",
    "ppc64le": "EM_PPC64",
    "i686": "EM_386",
    "armv7l": "EM_ARM",
    "riscv64": "EM_RISCV",
    "s390x": "EM_S390",
    "win_amd64": "IMAGE_FILE_MACHINE_AMD64",
    "win_arm64": "IMAGE_FILE_MACHINE_ARM64",
    "win32": "IMAGE_FILE_MACHINE_I386",
}


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    return _matcher(patterns)(name) is not None


@cache
def _matcher(patterns: tuple[str, ...]) -> Callable[[str], object]:
    return re.compile("|".join(map(translate, patterns))).match
