"""The names that the rules know, but for those of CUDA's and torch's libraries."""

import re
from collections.abc import Callable
from fnmatch import translate
from functools import cache

from wheelweld.cuda.libraries import without_repair_hash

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
# What the manylinux and musllinux policies let a wheel take from the system.
LINUX_SYSTEM_LIBRARIES = (
    *VERSIONED_LIBRARIES,
    "ld-musl-*.so.*",
    "libc.musl-*.so.1",
    "libc.so",
    "libexpat.so.1",
    "libgl.so.1",
    "libglib-2.0.so.0",
    "libgobject-2.0.so.0",
    "libgthread-2.0.so.0",
    "libice.so.6",
    "libsm.so.6",
    "libx11.so.6",
    "libxext.so.6",
    "libxrender.so.1",
    "libz.so.1",
)

# What comes with CPython, and the DLLs of Windows 10 that native code commonly imports.
WINDOWS_SYSTEM_LIBRARIES = tuple(
    f"{stem}.dll"
    for stem in """
    python3* vcruntime140 vcruntime140_1 api-ms-* ext-ms-*
    activeds advapi32 authz avicap32 avrt bcrypt bcryptprimitives cabinet cfgmgr32 clusapi combase
    comctl32 comdlg32 credui crypt32 cryptui d2d1 d3d10 d3d10_1 d3d11 d3d12 d3d9 d3dcompiler_47
    dbgeng dbghelp dcomp ddraw dinput8 dnsapi dsound dwmapi dwrite dxcore dxgi dxva2 esent evr
    fwpuclnt gdi32 gdiplus glu32 hid httpapi icu icuin icuuc imagehlp imm32 iphlpapi kernel32
    kernelbase mf mfplat mfreadwrite mmdevapi mpr msacm32 mscms mscoree msi msimg32 msvcrt msvfw32
    mswsock ncrypt netapi32 netutils normaliz ntdll ntdsapi odbc32 ole32 oleacc oleaut32 opengl32
    pdh powrprof propsys psapi rpcrt4 secur32 setupapi shcore shell32 shlwapi sspicli tbs tdh
    ucrtbase urlmon user32 userenv usp10 uxtheme version virtdisk webservices websocket wer wevtapi
    windowscodecs winhttp wininet winmm winscard wintrust winusb wlanapi wldap32 ws2_32 wsock32
    wtsapi32 xinput1_4 xmllite
    """.split()  # noqa: SIM905
)

# The C++ runtime is not part of Windows or CPython, and the first copy loaded serves everyone.
MSVCP_LIBRARIES = ("msvcp140*.dll",)

# Folders that many wheels share. A wheel can name more, in its metadata.
NAMESPACES = ("cuda",)
NAMESPACE_DECLARATIONS = ("extend_path", "declare_namespace")

# The machine that a binary declares, by the end of the wheel's platform tag.
MACHINES = {
    "x86_64": "EM_X86_64",
    "aarch64": "EM_AARCH64",
    "ppc64le": "EM_PPC64",
    "i686": "EM_386",
    "win_amd64": "IMAGE_FILE_MACHINE_AMD64",
    "win_arm64": "IMAGE_FILE_MACHINE_ARM64",
    "win32": "IMAGE_FILE_MACHINE_I386",
}


def is_system_library(file_name: str) -> bool:
    return matches(file_name.lower(), LINUX_SYSTEM_LIBRARIES + WINDOWS_SYSTEM_LIBRARIES) and (
        without_repair_hash(file_name) == file_name
    )


def is_bare_msvcp(file_name: str) -> bool:
    return matches(file_name.lower(), MSVCP_LIBRARIES) and (
        without_repair_hash(file_name) == file_name
    )


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    return _matcher(patterns)(name) is not None


@cache
def _matcher(patterns: tuple[str, ...]) -> Callable[[str], object]:
    return re.compile("|".join(map(translate, patterns))).match
