"""What real pytest runs must have shown for a job to pass."""

import sys

import pytest

from wheelweld.config.project import find_project
from wheelweld.matrix.modes import Mode
from wheelweld.testing.jobs.verdict import Selection
from wheelweld.testing.suites import run_suite, suite_of
from wheelweld.testing.testbed import Testbed

SKIP = "pytest.skip()"
PACKAGES = {
    "plain": ["def test(): pass"],
    "missing": [],
    "skipping": [f"def test(): {SKIP}"],
    "optional": ["pytest.importorskip('not_installed')"],
    "marked": ["@pytest.mark.extra", "def test(): pass"],
    "gpu-only": ["@pytest.mark.gpu", "def test(): pass"],
    "gpu-skipping": ["def test(): pass", "@pytest.mark.gpu", f"def test_gpu(): {SKIP}"],
    "gpu-hidden": ["def test(): pass", "@pytest.mark.gpu", "def test_hidden(): pass"],
}
CPU, GPU, CPU_PART = (False, False), (True, False), (False, True)
EXTRA = Mode(markers="extra")


class ThisPython(Testbed):
    python = sys.executable
    site_packages = property(lambda self: self.path)


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    root = tmp_path_factory.mktemp("verdicts")
    (root / "pyproject.toml").write_text("[tool.wheelweld]\npackages = ['packages/*']")
    for name, lines in PACKAGES.items():
        folder = root / "packages" / name
        folder.mkdir(parents=True)
        (folder / "pyproject.toml").write_text(f"[project]\nname = '{name}'")
        (folder / "pytest.ini").write_text("[pytest]\naddopts = -k 'not test_hidden'")
        if lines:
            (folder / "tests").mkdir()
            (folder / "tests/test_it.py").write_text("\n".join(["import pytest", *lines]))
    project = find_project(root)
    testbed = ThisPython(root, {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(root)})

    def judge(selection, names):
        suites = [suite_of(project.package(name), selection.pytest_arguments) for name in names]
        return [fault.cause for fault in selection.faults([run_suite(testbed, s) for s in suites])]

    return judge


@pytest.mark.parametrize(
    ("mode", "machine", "packages", "causes"),
    [
        (Mode(), CPU, "plain missing skipping", ["for missing: none", "for skipping: 1 skipped"]),
        (Mode(), CPU, "plain gpu-only", []),
        (Mode(), CPU, "gpu-only", ["the job has shown nothing"]),
        (Mode(), CPU_PART, "gpu-only missing skipping", ["no test ran for missing"]),
        (EXTRA, GPU, "marked gpu-only optional", []),
        (EXTRA, CPU, "plain", ["the job has shown nothing"]),
        (Mode(packages=["marked", "plain"], markers="extra"), CPU, "marked plain", ["for plain"]),
        (Mode(), GPU, "gpu-only plain gpu-skipping", ["no GPU test ran for gpu-skipping"]),
        (Mode(), GPU, "gpu-hidden", ["no GPU test ran for gpu-hidden"]),
    ],
)
@pytest.mark.tier("slow")
def test_each_package_is_judged(faults, mode, machine, packages, causes):
    found = faults(Selection(mode, *machine), packages.split())
    assert len(found) == len(causes), found
    assert all(cause in fault for cause, fault in zip(causes, found, strict=True)), found
