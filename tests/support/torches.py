"""Stand-ins for torch, and for wheels that were built against it."""

from support.audits import elf
from support.wheels import make_wheel

CXX_SYMBOL = "_ZN3c106detail14torchCheckFailEPKcS2_jS2_"
_INIT = """\
import ctypes
from .version import __version__
ctypes.CDLL(__path__[0] + "/lib/libc10.so", ctypes.RTLD_GLOBAL)
"""


def make_torch(folder, version, cuda, exports=CXX_SYMBOL, requires=()):
    files = {
        "torch/__init__.py": _INIT,
        "torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\n",
        "torch/lib/libc10.so": elf(exports=exports, soname="libc10.so"),
    }
    return make_wheel(folder, files, name="torch", version=version, requires=requires)


def make_extension(folder, label, symbol=CXX_SYMBOL, more=None, **options):
    """Its local version is `label`, and so is `pkg.which.LABEL`."""
    files = {
        "pkg/__init__.py": "",
        "pkg/which.py": f"LABEL = {label!r}",
        "pkg/_ext.so": elf("libc10.so", imports=symbol, soname=label),
    }
    defaults = {"name": "pkg", "version": f"1.0+{label}", "tag": "py3-none-linux_x86_64"}
    return make_wheel(folder / label, files | (more or {}), **(defaults | options))
