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
TOOL = ["-e", ".[nox,release]"]


def enter_own_environment() -> None:
    """Start again in an environment that has nox and this checkout's wheelweld."""
    home = ROOT / ".nox" / "wheelweld"
    if Path(sys.prefix).resolve() == home.resolve():
        return
    python = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    receipt = home / "installed-from"
    wanted = os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()
    if not (python.exists() and receipt.exists() and receipt.read_bytes() == wanted):
        print("Installing nox and wheelweld into .nox/ ...", file=sys.stderr)
        if subprocess.call([*make_environment(home, python), "--quiet", *TOOL], cwd=ROOT):
            sys.exit("error: cannot install them; check that the package index can be reached")
        receipt.write_bytes(wanted)
    try:
        sys.exit(subprocess.call([python, "-m", "nox", "-f", ROOT / "noxfile.py", *sys.argv[1:]]))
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

import nox  # noqa: E402

from wheelweld.sessions import register  # noqa: E402

register()


@nox.session(default=False, venv_backend="uv", reuse_venv=True)
def tests(session: nox.Session) -> None:
    """Test wheelweld itself. `-- --tier NAME` runs one of the slower tiers."""
    session.install(*TOOL, "--group=tests")
    run_pytest(session)


@nox.session(default=False, venv_backend="uv")
def oldest(session: nox.Session) -> None:
    """Test wheelweld on the oldest dependencies that it declares, and on old build tools."""
    session.install("--resolution=lowest-direct", *TOOL, "--group=tests")
    # uv splits this variable at spaces, which a URL does not have.
    session.env["UV_CONSTRAINT"] = (ROOT / "tests/oldest/build-tools.txt").as_uri()
    run_pytest(session, "--tier=oldest")


def run_pytest(session: nox.Session, *arguments: str) -> None:
    # The tests start wheelweld hundreds of times, and the longest files have the fewest tests.
    session.env["PYTHONDONTWRITEBYTECODE"] = None
    # They spend a third of their time waiting, for the index or the observer.
    count = (os.cpu_count() or 1) + 1
    workers = [f"--numprocesses={count}", "--dist=loadfile", "--no-loadscope-reorder"]
    session.run("pytest", *workers, *arguments, *session.posargs)


@nox.session(default=False, venv_backend="uv", reuse_venv=True)
def lint(session: nox.Session) -> None:
    """Check style, types, import layers, generated files and workflows."""
    session.install(*TOOL, "--group=lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")
    session.run("wheelweld", "init", "--check")
    session.run("zizmor", "--offline", "--strict-collection", "--persona=pedantic", ".github")
    session.run(find_actionlint(session), external=True)


@nox.session(default=False, venv_backend="uv", reuse_venv=True)
def docs(session: nox.Session) -> None:
    """Write the tables of flags, and build the site into build/site. `-- --check` writes none."""
    session.install(*TOOL, "--group=docs")
    prologue = "from command_reference import table"
    mode = "--check" if "--check" in session.posargs else "-r"
    session.run("cog", mode, "-P", "-I", "scripts", "-p", prologue, "docs/reference/commands.md")
    session.run("mkdocs", "build")


def find_actionlint(session: nox.Session) -> str:
    """Its makers publish no wheel."""
    prefix = session.cache_dir.resolve() / "actionlint"
    session.env["PATH"] = os.pathsep.join([os.environ["PATH"], str(prefix / "bin")])
    if not shutil.which("actionlint", path=session.env["PATH"]) and shutil.which("micromamba"):
        packages = ["-c", "conda-forge", "actionlint", "shellcheck"]
        session.run("micromamba", "create", "-qy", "-p", prefix, *packages, external=True)
    found = shutil.which("actionlint", path=session.env["PATH"])
    return found or session.error("install actionlint, or micromamba to have it fetched")
