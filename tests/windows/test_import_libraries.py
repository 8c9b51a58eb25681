"""The import libraries that wheelweld writes, linked by MinGW and loaded by Wine."""

import pytest

from support import wine
from support.cache import kept
from support.projects import write
from wheelweld.config.platforms import PLATFORMS
from wheelweld.config.versions import Cuda
from wheelweld.cuda.import_libraries import add_import_libraries
from wheelweld.cuda.msvc import accepted_toolsets
from wheelweld.cuda.toolkit import provide_toolkit

pytestmark = pytest.mark.tier("wine")

CALL = """
import ctypes, os, sys
os.add_dll_directory(sys.argv[1])
print(ctypes.CDLL(sys.argv[2]).answer())
"""


def answer(tool_python, folder, code, dlls, *link):
    user = wine.compile_dll(folder / "user.dll", write(folder, {"user.c": code}) / "user.c", *link)
    return int(tool_python("-c", CALL, dlls, user).stdout)


def test_functions_and_data_past_pefile_s_limit_on_exports(tool_python, tmp_path):
    many = "".join(f".globl f{n}\\nf{n}: movl ${n}, %eax; ret\\n" for n in range(12_000))
    source = write(tmp_path, {"big.c": f'asm(".text\\n{many}"); int number = 100000;'}) / "big.c"
    wine.compile_dll(tmp_path / "bin/a_long_name64_13.dll", source)
    add_import_libraries(tmp_path)
    code = """
        int f9999(void);
        __declspec(dllimport) int f1(void), number;
        int answer(void) { return number + f9999() + f1(); }
    """
    library = tmp_path / "lib/x64/a_long_name.lib"
    assert answer(tool_python, tmp_path, code, tmp_path / "bin", library) == 110_000


def test_nvidia_s_own_dll(tool_python, tmp_path, monkeypatch):
    monkeypatch.setenv("WHEELWELD_CACHE_DIR", str(kept("windows-toolkits", lambda folder: None)))
    toolkit = provide_toolkit(Cuda(13, "13.5.1"), ["nvrtc", "crt"], platform=PLATFORMS["win-64"])
    code = """
        #include <nvrtc.h>
        int answer(void) { int major, minor; nvrtcVersion(&major, &minor); return major; }
    """
    link = f"-I{toolkit.include_dirs[0]}", toolkit.library_dirs[0] / "nvrtc.lib"
    assert answer(tool_python, tmp_path, code, toolkit.root / "bin/x86_64", *link) == 13
    assert accepted_toolsets(toolkit) == range(20, 60)  # as its header words them
