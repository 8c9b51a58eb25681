"""The wheel that pip takes from the output folder is the last one that was built."""

import json
import subprocess
import sys

import pytest

from support.cache import environment
from support.projects import write
from support.wheels import make_sdist, make_wheel
from wheelweld.building.delivery import deliver
from wheelweld.config.platforms import host_platform
from wheelweld.console import Progress
from wheelweld.environments.pythons import find_python
from wheelweld.sources.listing import source_files

ABI = "cp{}{}".format(*sys.version_info)
PLATFORM = host_platform().sysconfig_name.replace("-", "_")
OWN = f"{ABI}-{ABI}-{PLATFORM}"


class Notes(Progress):
    def __init__(self):
        self.lines = []

    def note(self, line):
        self.lines.append(line)


@pytest.fixture
def built(tmp_path):
    """Delivers `demo-NAME.whl` into dist/, and returns what was said."""

    def build(name, project="demo"):
        version, *_ = parts = name.split("-")
        wheel = make_wheel(tmp_path, {}, name=project, version=version, tag="-".join(parts[-3:]))
        wheel, notes = wheel.replace(tmp_path / f"{project}-{name}.whl"), Notes()
        deliver([wheel], tmp_path / "dist", [find_python()], notes)
        return notes.lines

    return build


def wheels_in(folder):
    return {wheel.name.removeprefix("demo-").removesuffix(".whl") for wheel in folder.glob("*.whl")}


@pytest.mark.parametrize(
    ("earlier", "last"),
    [
        (f"1.0+dev-{OWN}", f"1.0-{OWN}"),
        (f"2.0-{OWN}", "1.0-py3-none-any"),
        (f"1.0-{OWN}", f"1.1.dev3-{OWN}"),
        (f"1.0-7-{OWN}", f"1.0-{OWN}"),
        (f"1.0-{OWN}", f"1.0-cp310-abi3-{PLATFORM}"),
        (f"1.0.0-{OWN}", f"1.0-{OWN}"),
    ],
)
def test_an_earlier_wheel_that_would_win_is_removed(built, tmp_path, earlier, last):
    assert built(earlier) == []
    assert built(last) == [f"removed demo-{earlier}.whl, which pip would take over demo-{last}.whl"]
    assert wheels_in(tmp_path / "dist") == {last}


def test_wheels_that_lose_or_are_for_something_else_stay(built, tmp_path):
    staying = {
        f"0.9-{OWN}",
        "1.0-py3-none-any",
        f"2.0-cp39-cp39-{PLATFORM}",
        f"2.0-{ABI}-{ABI}-win32",
    }
    for name in sorted(staying):
        built(name)
    built(f"3.0-{OWN}", project="demo_more")
    assert built(f"1.0-{OWN}") == []
    assert wheels_in(tmp_path / "dist") == {*staying, f"1.0-{OWN}", f"demo_more-3.0-{OWN}"}


def test_a_file_that_no_build_put_there_gets_a_warning_and_stays(built, tmp_path):
    built(f"2.0-{OWN}")
    foreign = [
        make_wheel(tmp_path / "dist", {"other.py": ""}, version="2.0", tag=OWN),  # in its place
        make_wheel(tmp_path / "dist", {}, version="3.0"),
        make_sdist(tmp_path / "dist", version="4.0"),
    ]
    write(tmp_path / "dist", {"demo-notes.txt": "", "demo-bad.whl": ""})
    said = built(f"1.0-{OWN}")
    assert [line.partition(" over ")[0] for line in said] == [
        f"warning: pip would take {file}" for file in foreign
    ]
    assert all(file.exists() for file in foreign)


def test_an_output_folder_inside_a_package_gains_no_source(built, tmp_path):
    built(f"1.0-{OWN}")
    assert [file.suffix for file in source_files(tmp_path / "dist")] == [".whl"]


@pytest.mark.tier("slow")
def test_pip_takes_a_plain_build_after_a_dev_one(wheelweld, c_project):
    for flags in (["--dev"], []):
        wheelweld.run("build", "--cuda", "13", *flags, cwd=c_project)
    command = [environment("pip"), "-m", "pip", "install", "demo", "--no-index", "--no-deps", "-q"]
    command += ["-f", c_project / "dist", "--dry-run", "--report=-"]
    (chosen,) = json.loads(subprocess.check_output(command))["install"]
    assert chosen["metadata"]["version"] == "1.0"
