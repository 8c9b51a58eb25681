"""Which container engine a release uses, and what it shows when cibuildwheel fails."""

import os

import pytest

from support.projects import write
from wheelweld.building.builders.cibuildwheel.configuration import as_in_image, engine_for
from wheelweld.building.builders.cibuildwheel.running import own_complaint
from wheelweld.config.platforms import PLATFORMS
from wheelweld.config.project import load_package
from wheelweld.config.targets import Target
from wheelweld.errors import WheelweldError

WORKS, IS_OFF, IS_PODMAN = "echo Client: Docker", "exit 1", "echo Client: Podman Engine"


@pytest.fixture
def package_with(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("CIBW_")]:
        monkeypatch.delenv(name)

    def package_with(settings, **engines):
        write(tmp_path, {"pyproject.toml": f"[tool.cibuildwheel]\n{settings}"})
        for name, script in engines.items():
            write(tmp_path / "bin", {name: f"#!/bin/sh\n{script}\n"}).joinpath(name).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
        return load_package(tmp_path)

    return package_with


@pytest.mark.skipif(os.name == "nt", reason="needs sh")
@pytest.mark.parametrize(
    ("settings", "engines", "chosen"),
    [
        ("", {"podman": IS_PODMAN}, "podman"),
        ("", {"docker": IS_OFF}, "docker"),
        ("", {"docker": WORKS, "podman": IS_PODMAN}, "docker"),
        ("", {"docker": IS_OFF, "podman": IS_PODMAN}, "podman"),
        ("", {"docker": IS_PODMAN, "podman": IS_PODMAN}, "podman"),
        ("container-engine = 'podman'", {"docker": WORKS, "podman": IS_PODMAN}, "podman"),
    ],
)
def test_the_engine(package_with, settings, engines, chosen):
    assert engine_for(package_with(settings, **engines)) == chosen


def test_with_no_engine_there_is_one_sentence(package_with):
    with pytest.raises(WheelweldError, match=r"^[^\n]*: install Docker or Podman$"):
        engine_for(package_with(""))
    with pytest.raises(WheelweldError, match=r"install Docker$"):
        engine_for(package_with("linux.container-engine = {name = 'docker'}", podman=IS_PODMAN))


@pytest.mark.parametrize(
    ("image", "newest"),
    [("mine", "2_28"), ("manylinux2014", "2_17"), ("a.invalid/manylinux_2_34_x86_64:1", "2_34")],
)
def test_build_requirements_are_those_that_the_image_s_pip_takes(package_with, image, newest):
    package = package_with(f"manylinux-x86_64-image = '{image}'")
    target = as_in_image(Target(PLATFORMS["linux-64"], "3.12"), package)
    assert target.installable_tags()[0].platform == f"manylinux_{newest}_x86_64"


FIRST_PULL = """
+ docker image inspect an-image --format '{{.Os}}/{{.Architecture}}'
Error response from daemon: No such image: an-image
"""
TRACEBACK = "Traceback (most recent call last):\n+ a line of `set -x`\nRuntimeError: oops"


@pytest.mark.parametrize(
    "afterword",
    [
        "                ✕ 2.08s",
        "\nERROR Backend subprocess exited when trying to invoke build_wheel",
        "      [end of output]\n\n  note: This error originates from a subprocess",
        "NOTE: Shared object (.so) files found in this project.",
    ],
)
def test_a_failed_step_is_shown_by_its_own_output_alone(afterword):
    log = f"""{FIRST_PULL}
    + sh -c 'an earlier step'
exec format error
    + python -m build /project
{TRACEBACK}
{afterword}
cibuildwheel: \x1b[91merror\x1b[0m: Command ['python', '-m', 'build'] failed with code 1.
"""
    assert own_complaint(log) == (TRACEBACK, "")


@pytest.mark.parametrize(
    ("log", "cause", "cure"),
    [
        (
            f"{FIRST_PULL}manifest unknown\ncibuildwheel: error: Command ['docker', 'create'] fa",
            "manifest unknown",
            "can pull the image",
        ),
        (
            "+ docker version\nIs the docker daemon running?\n      ✕ 0.1s\n"
            "cibuildwheel: error: Build failed because docker is too old or is not working",
            "daemon running?\nBuild failed because",
            "start the engine",
        ),
        (
            "    + sh -c repair\nValueError: Cannot repair wheel, because libx.so\n",
            "libx.so",
            "before-all",
        ),
        (
            f"{FIRST_PULL}exec /bin/bash: exec format error\nTraceback (most recent call last):\n"
            '  File "/lib/cibuildwheel/__main__.py", line 1\n    main()\nRuntimeError: it exited\n',
            "format error\nRuntimeError: it exited",
            "QEMU",
        ),
        ("    + gcc\ncibuildwheel: error: Command ['gcc'] failed with code 137.", "code 137", ""),
    ],
)
def test_other_failures_and_their_cures(log, cause, cure):
    said, fix = own_complaint(log)
    assert cause in said
    assert cure in fix
    assert bool(fix) == bool(cure)
