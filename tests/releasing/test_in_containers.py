"""Real cibuildwheel on one-file projects: cached steps, unusual settings, and a killed run."""

import json
import os
import re
import shutil
import signal
import subprocess
import time

import pytest

from support.image import python_prefix, stand_in_image
from support.projects import Wheelweld, c_module, write

pytestmark = pytest.mark.tier("docker")

VERSIONS = "cuda: {13: {toolkit: 13.5.1}}\npython: [3.11]\nplatforms: [linux-64]"


@pytest.fixture
def runner(tmp_path):
    """Makes a machine with an empty cache."""

    def runner(name):
        wheelweld = Wheelweld(tmp_path / name)
        wheelweld.variables |= {
            "CIBW_MANYLINUX_X86_64_IMAGE": stand_in_image(),
            "CIBW_ENVIRONMENT": "CFLAGS=-O0",
            "PATH": os.pathsep.join([os.environ["PATH"], str(python_prefix("3.11") / "bin")]),
            "GITHUB_RUN_ID": name,
        }
        return wheelweld

    return runner


def release(wheelweld, root):
    """What it said, and the bytes of each file."""
    said = wheelweld.run("release", "-o", wheelweld.home / "out", cwd=root).stderr
    return said, (wheelweld.home / "out/SHA256SUMS").read_text()


def test_the_steps_that_ci_keeps_spare_another_runner_all_but_the_edit(runner, sample):
    root = write(sample("cython-pxd"), {"ci/versions.yml": VERSIONS, "MANIFEST.in": "graft demo"})
    first, second, cold = runner("1"), runner("2"), runner("3")
    said, before = release(first, root)
    assert "were cached" not in said
    for steps in first.cache.glob("v*/*/*/steps"):
        shutil.copytree(steps, second.cache / steps.relative_to(first.cache))
    write(root, {"demo/other.pyx": "value = 'edited'"})

    said, after = release(second, root)
    assert "ran 3 of 6 steps" in said  # Cython, the compiler and the linker, for one module of two
    assert before != after == release(cold, root)[1]


def test_a_build_with_no_isolation_gets_its_requirements(runner, sample):
    root = write(sample("c-module"), {"ci/versions.yml": VERSIONS})
    with (root / "pyproject.toml").open("a") as settings:
        settings.write('dependencies = ["cuda-bindings"]\n[tool.cibuildwheel]\n')
        settings.write('build-frontend = { name = "pip", args = ["--no-build-isolation"] }\n')
    script = (root / "setup.py").read_text()
    write(root, {"setup.py": f"import cuda.bindings\n{script}"})
    said, sums = release(runner("1"), root)
    assert "demo-1.0-cp311" in sums
    assert "demo: the bindings floor of cu13 is 13.0.3" in said


def test_the_container_gets_pips_settings_and_its_log_no_secret(runner, sample):
    root, wheelweld = write(sample("c-module"), {"ci/versions.yml": VERSIONS}), runner("1")
    variables = {
        "SERVICE_TOKEN": "made-up-variable",
        "UV_INSECURE_HOST": "127.0.0.1",
        "CIBW_ENVIRONMENT_PASS_LINUX": "SERVICE_TOKEN",
        "CIBW_BEFORE_BUILD": 'echo "got $SERVICE_TOKEN"; pip config list; false',
    }
    with wheelweld.start("release", cwd=root, env=variables) as run:
        said = str(run.communicate())
    (log,) = (file.read_text() for file in wheelweld.cache.glob("v*/releases/*/build.log"))
    assert "got ****" in said
    assert "global.trusted-host='127.0.0.1" in log
    assert "made-up-variable" not in said + log


def test_one_machine_makes_its_part_of_what_only_the_image_can_build(runner, sample):
    versions = VERSIONS.replace("linux-64", "linux-64, win-64")
    root = write(sample("c-module"), {"ci/versions.yml": versions})
    write(root, {"demo.c": c_module("1", "#include <only_there.h>")})
    with (root / "pyproject.toml").open("a") as settings:
        settings.write("[tool.wheelweld]\nper-major = false\n")
        settings.write('[tool.cibuildwheel]\nbefore-all = "touch /usr/include/only_there.h"\n')
    result = json.loads(runner("1").run("release", "--json", cwd=root).stdout)
    assert (result["complete"], len(result["files"])) == (False, 2)
    assert result["notes"][-1].endswith("`wheelweld release --platform win-64 --python 3.11`")


def test_clean_removes_the_container_of_a_killed_release(runner, sample):
    def exists(container):
        return subprocess.run(["docker", "inspect", container], capture_output=True).returncode == 0

    root, wheelweld = write(sample("c-module"), {"ci/versions.yml": VERSIONS}), runner("1")
    slow = {"CIBW_BEFORE_ALL": "sleep 300"}
    with wheelweld.start("release", cwd=root, env=slow, start_new_session=True) as run:
        log = ""
        while "+ sh -c" not in log:
            assert run.poll() is None, run.communicate()
            time.sleep(0.2)
            log = "".join(f.read_text() for f in wheelweld.cache.glob("v*/releases/*/build.log"))
        os.killpg(run.pid, signal.SIGKILL)
    container = re.search(r"(?m)^[0-9a-f]{64}$", log)[0]
    assert exists(container)
    wheelweld.run("clean", "--keep-downloads")
    assert not exists(container)
