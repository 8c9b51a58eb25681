"""A small repository in which `wheelweld run` runs jobs."""

import json
import shutil
import sys
from xml.etree import ElementTree

from merge_wheels import Stamp, merge, stamp_wheel
from support.wheels import make_wheel
from wheelweld.config.platforms import host_platform

HERE = host_platform().name
PYTHON = "{}.{}".format(*sys.version_info)
FLOORS = {12: "12.9.4", 13: "13.0.3"}
TESTS = """
import json, os, pathlib, pytest, demo.built

def test_record():
    seen = {"major": demo.built.MAJOR, **os.environ}
    pathlib.Path(os.environ["SEEN"]).write_text(json.dumps(seen))
    assert not os.environ.get("FAIL")

@pytest.mark.gpu
def test_on_the_gpu():
    assert os.environ["WHEELWELD_REQUIRE_GPU"] == "1"

@pytest.mark.never
def test_skipped():
    pytest.skip()
"""


def torch_files(version, cuda):
    return {
        "torch/__init__.py": f"from . import version\n__version__ = {version!r}",
        "torch/version.py": f"cuda = {cuda!r}",
    }


class Demo:
    """A repository with one package, and its merged wheel in wheels/."""

    def __init__(self, root, cli):
        self.root, self.cli, self.wheels = root, cli, root / "wheels"
        self.modes = {"never": {"markers": "never"}}
        for name, text in {
            "pyproject.toml": "[project]\nname = 'demo'\n[tool.wheelweld]\nper-major = true",
            "pytest.ini": "[pytest]\nmarkers = gpu\n  never",
            "tests/test_demo.py": TESTS,
        }.items():
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_text(text)
        self.weld()

    def weld(self, majors=(12, 13), init="", requires=()):
        stamped = []
        for major in majors:
            files = {"demo/__init__.py": init, "demo/built.py": f"MAJOR = {major}"}
            wheel = make_wheel(
                self.root / "plain", files, name="demo", version="1.0", requires=requires
            )
            stamp = Stamp(major, FLOORS[major][:4], FLOORS[major], FLOORS[major])
            stamped.append(stamp_wheel(wheel, stamp, self.root / f"cu{major}"))
        merge(stamped, self.wheels)

    def declare(self, *rows):
        """The IDs of a workflow with these rows."""
        usual = {"PLATFORM": HERE, "PY_VER": PYTHON, "CUDA_VER": "13.0.2"}
        workflows = {"nightly": {"include": [usual | row for row in rows]}}
        (self.root / "ci").mkdir(exist_ok=True)
        document = {"modes": self.modes, "workflows": workflows}
        (self.root / "ci/test-matrix.yml").write_text(json.dumps(document))
        return self.cli("matrix", "--workflow=nightly", "--format=json").ids

    def run(self, row, *arguments):
        (self.id,) = self.declare(row)
        result = self.cli("run", self.id, "--wheels", "wheels", "--json", *arguments)
        (job,) = json.loads(result.out)["jobs"]
        assert result.status == (0 if job["ok"] else 1)
        self.stderr = result.err
        return job

    def passes(self, row, *arguments):
        job = self.run(row, *arguments)
        assert job["ok"], self.stderr
        return job

    def publish(self, name, version, code="", requires=(), files=None):
        """Put a release of a one-module project in index/, for UV_FIND_LINKS."""
        files = {f"{name}/__init__.py": f"__version__ = {version!r}\n{code}", **(files or {})}
        return make_wheel(self.root / "index", files, name=name, version=version, requires=requires)

    def keep_results(self, name):
        return shutil.move(self.root / "test-results", self.root / name)

    @property
    def seen(self):
        return json.loads((self.root / "seen.json").read_text())

    def report(self, name):
        return ElementTree.parse(self.root / "test-results" / self.id / f"{name}.xml")
