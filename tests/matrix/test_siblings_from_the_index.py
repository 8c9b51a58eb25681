"""A job takes a sibling from the index where the package's users will."""

import json
import shutil

import pytest

from support.projects import edit, write
from support.wheels import make_wheel


@pytest.fixture
def monorepo(demo):
    """demo needs base, which is 2.0 here and 1.0 on the index."""
    folder = demo.root / "packages/demo"
    folder.mkdir(parents=True)
    for name in ("pyproject.toml", "pytest.ini", "tests"):
        shutil.move(demo.root / name, folder)
    edit(folder / "pyproject.toml", "'demo'", "'demo'\ndependencies = ['base']")
    write(demo.root, {"packages/base/pyproject.toml": "[project]\nname = 'base'\n"})
    demo.weld(init="import base; assert base.__version__ == '1.0'", requires=["base"])
    demo.publish("base", "1.0")
    make_wheel(demo.wheels, {"base/__init__.py": "__version__ = '2.0'"}, name="base", version="2.0")
    return demo


@pytest.mark.tier("slow")
def test_for_the_release_of_one_package_and_its_replay(monorepo):
    files = [{"package": "demo", "upload": True}, {"package": "base", "upload": False}]
    manifest = {"format": 1, "wheelweld": "0.1.0", "tags": ["demo-v1.0"], "files": files}
    write(monorepo.wheels, {"manifest.json": json.dumps(manifest)})
    assert "--packages demo" in monorepo.passes({})["command"]
    replay = ("--packages=demo", "--replay", monorepo.keep_results("earlier"))
    assert monorepo.cli("run", monorepo.id, *replay).status == 0


def test_under_a_major_that_the_sibling_does_not_serve(monorepo):
    settings = "[project]\nname = 'base'\n[tool.wheelweld]\ncuda-majors = [12]"
    write(monorepo.root, {"packages/base/pyproject.toml": settings})
    monorepo.passes({})
