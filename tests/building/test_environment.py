"""The kept build environment holds what the user's settings call for, and mends itself."""

import shutil

import pytest

from support.index import serve_index
from support.projects import Wheelweld, edit, write
from support.wheels import make_wheel


@pytest.fixture
def wheelweld(tmp_path):
    """With a folder for an index, and a uv cache that a test may spoil."""
    wheelweld = Wheelweld(tmp_path / "home")
    wheelweld.variables |= {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(tmp_path / "links"),
        "UV_CACHE_DIR": str(tmp_path / "uv"),
    }
    return wheelweld


def offer(tmp_path, version, word):
    make_wheel(
        tmp_path / "links", {"helper.py": f"WORD = '{word}'"}, name="helper", version=version
    )


def word_of(built):
    return built.members()["word.txt"].decode()


def test_constraints_and_links_hold(wheelweld, sample, tmp_path):
    project = sample("needs-helper")
    for version in "123":
        offer(tmp_path, version, f"v{version}")
    write(tmp_path, {"pip.txt": "helper!=3", "uv.txt": "helper!=2"})
    env = {"PIP_CONSTRAINT": tmp_path / "pip.txt", "UV_BUILD_CONSTRAINT": tmp_path / "uv.txt"}
    assert word_of(wheelweld.build(project, env=env)) == "v1"
    offer(tmp_path, "1", "built again")
    assert word_of(wheelweld.build(project, env=env)) == "built again"


@pytest.mark.tier("slow")
@pytest.mark.oldest
def test_a_refresh_sees_new_releases_and_installs_old_ones_from_uvs_cache(
    wheelweld, sample, tmp_path
):
    project, downloads = sample("needs-helper"), []
    del wheelweld.variables["PIP_NO_INDEX"], wheelweld.variables["PIP_FIND_LINKS"]
    offer(tmp_path, "1", "v1")
    with serve_index(tmp_path / "links", downloads=downloads) as url:
        wheelweld.variables["UV_DEFAULT_INDEX"] = url
        wheelweld.build(project)
        (unpacked,) = (tmp_path / "uv").glob("archive-*/*/helper.py")
        before, downloads[:] = unpacked.stat().st_ino, []
        wheelweld.build(project, "--refresh")
        # uv reads the metadata from the wheel, as this index does not offer it apart.
        assert sum(path.endswith(".whl") for path in downloads) <= 1
        assert next(wheelweld.cache.rglob("site-packages/helper.py")).stat().st_ino == before
        offer(tmp_path, "2", "v2")
        assert word_of(wheelweld.build(project, "--refresh")) == "v2"


@pytest.mark.parametrize(
    "damage",
    [
        lambda env: next(env.rglob("helper-*/RECORD")).unlink(),
        lambda env: next(env.rglob("helper.py")).write_text("WORD = 'spoilt'"),
        lambda env: shutil.rmtree(next(env.rglob("site-packages"))),
    ],
    ids=["lost file", "changed file", "lost folder"],
)
def test_a_damaged_one_is_made_again(wheelweld, sample, tmp_path, damage):
    project = sample("needs-helper")
    offer(tmp_path, "1", "sound")
    wheelweld.build(project)
    damage(next(wheelweld.cache.glob("*/builds/*/env")))
    edit(project / "pyproject.toml", "[project]", "[project]  # edited")
    assert word_of(wheelweld.build(project)) == "sound"
