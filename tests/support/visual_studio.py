"""A stand-in for Visual Studio under Wine: vswhere, the toolsets' folders and vcvarsall.bat."""

import json

from support import wine
from support.projects import write

# As the real one does, it keeps to the toolset of a prompt that it is started in.
_VCVARSALL = r"""@echo off
echo ** Visual Studio Developer Command Prompt
if defined VSINSTALLDIR exit /b 0
set "VSINSTALLDIR=%~dp0..\..\.."
set "VSCMD_ARG_TGT_ARCH=%1"
set "VCToolsVersion=%3"
set "PATH=%VSINSTALLDIR%\VC\Tools\MSVC\%3\bin\Hostx64\x64;%PATH%"
set "INCLUDE=%VSINSTALLDIR%\VC\Tools\MSVC\%3\include;%INCLUDE%"
"""


def install_visual_studio(program_files, *toolsets):
    """`program_files` is to be the value of ProgramFiles(x86)."""
    home = program_files / "Microsoft Visual Studio/18/Build Tools & More"
    write(home, {f"VC/Tools/MSVC/{version}/bin/Hostx64/x64/cl.exe": "" for version in toolsets})
    write(home, {"VC/Auxiliary/Build/vcvarsall.bat": _VCVARSALL.replace("\n", "\r\n")})
    code = (
        f"int puts(const char *); int main(void) {{ puts({json.dumps(wine.windows_path(home))}); }}"
    )
    installer = write(program_files / "Microsoft Visual Studio/Installer", {"vswhere.c": code})
    wine.compile_program(installer / "vswhere.exe", installer / "vswhere.c")
    return program_files
