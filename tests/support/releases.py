"""Small wheels, sdists and repositories for the tests of releases."""

import io
import subprocess
import tarfile

from wheel.wheelfile import WheelFile

from wheelweld.building.archives import repack_sdist, repack_wheel


def write_wheel(folder, name, version, tag, members, requires=(), requires_python=""):
    folder.mkdir(parents=True, exist_ok=True)
    stem = f"{name.replace('-', '_')}-{version}"
    purelib = str(tag.endswith("-any")).lower()
    described = {
        f"{stem}.dist-info/METADATA": _metadata(name, version, requires, requires_python),
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: {purelib}\nTag: {tag}\n",
    }
    with WheelFile(folder / f"{stem}-{tag}.whl", "w") as wheel:
        for member, content in (members | described).items():
            wheel.writestr(member, content)
    return repack_wheel(folder / f"{stem}-{tag}.whl", folder)


def write_sdist(folder, name, version, requires=(), requires_python=""):
    folder.mkdir(parents=True, exist_ok=True)
    stem = f"{name.replace('-', '_')}-{version}"
    content = _metadata(name, version, requires, requires_python).encode()
    entry = tarfile.TarInfo(f"{stem}/PKG-INFO")
    entry.size = len(content)
    with tarfile.open(folder / f"{stem}.tar.gz", "w:gz") as sdist:
        sdist.addfile(entry, io.BytesIO(content))
    return repack_sdist(folder / f"{stem}.tar.gz", folder)


def git(folder, *arguments):
    identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.invalid"]
    command = ["git", *identity, "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def commit_all(folder):
    """Commit the folder, making it a repository first if need be. Returns the commit."""
    git(folder, "init", "-q", "--template=")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Change")
    return git(folder, "rev-parse", "HEAD").strip()


def _metadata(name, version, requires, requires_python):
    lines = ["Metadata-Version: 2.2", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Python: {requires_python}"] if requires_python else []
    return "\n".join([*lines, *(f"Requires-Dist: {line}" for line in requires), ""])
