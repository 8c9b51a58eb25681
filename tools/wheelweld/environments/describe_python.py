"""Says which Python runs it. That may be any that a package is built for."""

import json
import sys
import sysconfig


def describe() -> "dict[str, str]":
    threading = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    return {
        "version": f"{sys.version_info.major}.{sys.version_info.minor}{threading}",
        "build": sys.version,
        "base": getattr(sys, "_base_executable", sys.executable),
        "cc": sysconfig.get_config_var("CC") or "",
        "cxx": sysconfig.get_config_var("CXX") or "",
    }


if __name__ == "__main__":
    print(json.dumps(describe()))
