"""What a release takes from cuda-bindings, and what others took from its last release."""

import pytest
from packaging.version import Version

from merge_wheels import Stamp
from support.cache import download_wheel
from support.git import commit_all
from support.parts import LINUX, MANYLINUX
from support.projects import edit
from support.wheels import contents, make_wheel
from wheelweld.releasing.cython_abi import announces_a_break

POINT = "cdef struct Point:\n    int x\n    int y\n"
SWAPPED = "cdef struct Point:\n    int y\n    int x\n"


def publish(index, version, pxd, platform=MANYLINUX):
    files = {"core/__init__.py": "", "core/m.pxd": pxd}
    make_wheel(index, files, name="core", version=version, tag=f"cp311-cp311-{platform}")


def prepare(repo, version, pxd, settings=""):
    repo.declare(version, pythons="3.11", platforms=LINUX)
    if settings:
        with (repo.root / "packages/core/pyproject.toml").open("a") as pyproject:
            pyproject.write(settings)
        repo.commit = commit_all(repo.root)
    repo.part("3.11", MANYLINUX, files=lambda major: {"core/m.pxd": pxd})


def test_a_break_stops_it_until_the_version_announces_it(empty, index):
    publish(index, "1.3", SWAPPED)
    publish(index, "1.4", POINT, MANYLINUX.replace("2_28", "2_34"))
    publish(index, "1.5rc1", SWAPPED)
    prepare(empty, "1.5", SWAPPED)
    said = empty.refusal()
    assert "abi-break: core/m.pxd: since 1.4, in core.m, struct Point moves the field x" in said
    assert "announce the break with version 2.0" in said

    prepare(empty, "2.0", SWAPPED)
    assert "compiled against 1.4, as its version says" in empty.join()["notes"][-1]


@pytest.mark.tier("slow")
def test_what_cannot_be_read_stops_it_unless_the_version_may_break(empty, index):
    publish(index, "1.4", "cdef struct Point:\n    int (")
    prepare(empty, "1.5", POINT)
    assert "unread-abi: core/m.pxd: was not compared" in empty.refusal()
    prepare(empty, "2.0", POINT)
    assert "core/m.pxd was not compared with 1.4" in empty.join()["notes"][-1]


@pytest.mark.tier("slow")
def test_a_waived_break_is_noted(empty, index):
    publish(index, "1.4", POINT)
    prepare(empty, "1.5", SWAPPED, "waive = {abi-break = 'nobody cimports it'}")
    assert empty.join()["notes"][-1].endswith("which is waived: nobody cimports it")


@pytest.mark.tier("slow")
def test_a_fix_to_an_old_series_is_held_to_that_series(empty, index):
    publish(index, "2.0", SWAPPED)
    prepare(empty, "1.4.1", POINT)
    assert "has no earlier wheel of core" in empty.join()["notes"][-1]
    publish(index, "1.4", POINT)
    assert not any("core" in note for note in empty.join()["notes"])


@pytest.mark.parametrize(
    ("old", "quiet", "announcing"),
    [
        ("1.4", "1.5", "2.0.dev1"),
        ("1", "1.0.post1", "1!0.1"),
        ("0.4.2", "0.4.3", "0.5"),
        ("0.4", "0.4", "1.0"),
        ("0.0.3", "0.0.3.1", "0.0.4"),
    ],
)
def test_which_versions_announce_a_break(old, quiet, announcing):
    assert not announces_a_break(Version(old), Version(quiet))
    assert announces_a_break(Version(old), Version(announcing))


@pytest.mark.tier("slow")
def test_the_floor_is_proved_for_a_machine_that_cannot_import_here(empty):
    """cuda-core's linker cimports two functions that the older bindings of each major lack."""
    released = contents(download_wheel("cuda-core==1.3.1", MANYLINUX, "3.11"))

    def linker(major):
        (member,) = (m for m in released if m.startswith(f"cuda/core/cu{major}/_linker.cpython"))
        return {f"core/{member.rpartition('/')[2]}": released[member]}

    empty.declare(pythons="3.11", platforms=LINUX)
    empty.part("3.11", MANYLINUX, files=linker)
    said = empty.refusal()
    for floor in ("12.9.4", "13.0.3"):
        assert f"which in cuda-bindings {floor} lacks nvJitLinkGetLinkedLTOIR," in said
    assert "fix: raise that major's bindings-floor" in said

    versions = empty.root / "ci/versions.yml"
    edit(versions, "12.9.4", "12.9.11")
    edit(versions, "13.0.3", "13.5.1")
    empty.commit = commit_all(empty.root)
    raised = {
        12: Stamp(12, "12.9", "12.9.11", "12.9.11"),
        13: Stamp(13, "13.5", "13.5.1", "13.5.1"),
    }
    empty.part("3.11", MANYLINUX, stamps=raised, files=linker)
    notes = " ".join(empty.join()["notes"])
    assert "where core was not imported, it was compared with cuda-bindings 12.9.11, " in notes
