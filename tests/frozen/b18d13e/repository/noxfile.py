# /// script
# requires-python = ">=3.11"
# ///
"""`python3 noxfile.py`, `nox` and `uv run noxfile.py` all run these sessions."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TOOL = ["-r", "ci/wheelweld-requirements.txt"]


def enter_own_environment() -> None:
    """Start again in an environment that has nox and wheelweld."""
    home = ROOT / ".nox" / "wheelweld"
    if Path(sys.prefix).resolve() == home.resolve():
        return
    python = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    receipt = home / "installed-from"
    wanted = os.fsencode(ROOT) + (ROOT / TOOL[1]).read_bytes()
    if not (python.exists() and receipt.exists() and receipt.read_bytes() == wanted):
        print("Installing nox and wheelweld into .nox/ ...", file=sys.stderr)
        if subprocess.call([*make_environment(home, python), "--quiet", *TOOL], cwd=ROOT):
            sys.exit("error: cannot install them; check that the package index can be reached")
        receipt.write_bytes(wanted)
    try:
        nox_command = [python, "-m", "nox", "--noxfile", ROOT / "noxfile.py"]
        sys.exit(subprocess.call([*nox_command, *sys.argv[1:]]))
    except KeyboardInterrupt:
        sys.exit(130)


def make_environment(home: Path, python: Path) -> list[str | Path]:
    """Make an empty environment, and return the command that installs into it."""
    venv.create(home, clear=True, symlinks=os.name != "nt")
    if subprocess.run([python, "-m", "ensurepip"], capture_output=True).returncode == 0:
        return [python, "-m", "pip", "install", "--disable-pip-version-check"]
    # Debian ships ensurepip apart from Python.
    if uv := os.environ.get("UV") or shutil.which("uv"):
        return [uv, "pip", "install", "--python", python]
    if pip := shutil.which("pip3"):
        return [pip, "--python", python, "install"]
    sys.exit("error: this Python has no pip; install it (Debian: `apt-get install python3-venv`)")


enter_own_environment()

from wheelweld.sessions import register  # noqa: E402

register()
