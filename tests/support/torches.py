"""Stand-ins for torch, and for wheels that were built against it."""

import sys

from support.audits import elf, pe
from support.wheels import make_wheel

CXX_SYMBOL = "_ZN3c106detail14torchCheckFailEPKcS2_jS2_"
_INIT = """\
import ctypes
from .version import __version__
ctypes.CDLL(__path__[0] + "/lib/libc10.so", ctypes.RTLD_GLOBAL)
"""
# There is no compiler there, so the binaries have only their tables and cannot be loaded.
_ON_WINDOWS = sys.platform == "win32"
MSVC_SYMBOL = "?torchCheckFail@detail@c10@@YAXPEBD0I0@Z"


def make_torch(folder, version, cuda, exports=CXX_SYMBOL, requires=()):
    files = {
        "torch/__init__.py": "from .version import __version__" if _ON_WINDOWS else _INIT,
        "torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\n",
    }
    if not _ON_WINDOWS:
        files["torch/lib/libc10.so"] = elf(exports=exports, soname="libc10.so")
    return make_wheel(folder, files, name="torch", version=version, requires=requires)


def make_extension(folder, label, symbol=CXX_SYMBOL, more=None, **options):
    """Its local version is `label`, and so is `pkg.which.LABEL`."""
    files = {"pkg/__init__.py": "", "pkg/which.py": f"LABEL = {label!r}"}
    if _ON_WINDOWS:
        files["pkg/_ext.pyd"] = pe(f"c10.dll {MSVC_SYMBOL}") + label.encode()
    else:
        files["pkg/_ext.so"] = elf("libc10.so", imports=symbol, soname=label)
    platform = "win_amd64" if _ON_WINDOWS else "linux_x86_64"
    defaults = {"name": "pkg", "version": f"1.0+{label}", "tag": f"py3-none-{platform}"}
    return make_wheel(folder / label, files | (more or {}), **(defaults | options))
