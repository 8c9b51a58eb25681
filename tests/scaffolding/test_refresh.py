"""`init --refresh` as an upgrade. tests/compatibility runs it on what earlier releases wrote."""

from pathlib import Path

import pytest

from support.adopted import init
from support.projects import edit, snapshot, write
from wheelweld import __version__
from wheelweld.scaffolding import starters

PIN = "ci/wheelweld-requirements.txt"
CI, NIGHTLY, RELEASE = starters.WORKFLOWS
GIT = {
    "url": "https://example.org/w.git",
    "vcs_info": {"vcs": "git", "commit_id": "abcdef12", "requested_revision": "v2"},
}
ARCHIVE = {"url": "https://example.org/w-2.whl", "archive_info": {"hashes": {"sha256": "f00"}}}
FOLDER = {"url": "file:///src/new", "dir_info": {}}


@pytest.fixture
def root(tmp_path, install, capsys):
    install(GIT)
    assert init(tmp_path, "--requirement", "git+https://example.org/w.git@v2") == 0
    capsys.readouterr()
    return tmp_path


def become_later_release(patch, version="99.0"):
    """Every template has changed, and nothing lists what the earlier ones were."""
    resource = starters._resource
    patch.setattr(starters, "_resource", lambda name: f"{resource(name)}# new in {version}\n")
    for module in ("starters", "plan", "requirement"):
        patch.setattr(f"wheelweld.scaffolding.{module}.__version__", version)


def test_a_later_release_updates_unedited_scripts_and_names_the_others(root, monkeypatch, capsys):
    edit(root / CI, "timeout-minutes: 120", "timeout-minutes: 300")
    (root / NIGHTLY).unlink()
    before = snapshot(root)
    become_later_release(monkeypatch)
    assert init(root, "--refresh") == 0
    updated = [RELEASE, starters.UPLOAD_SCRIPT, starters.NOXFILE]
    after = snapshot(root)
    assert {Path(name) for name in after if after[name] != before.get(name)} == {*updated}
    assert all((root / path).read_text().endswith("# new in 99.0\n") for path in updated)
    assert f"{CI}  (edited, so not updated" in capsys.readouterr().out

    (root / CI).rename(root / "mine.yml")  # as it advised
    assert init(root) == 0
    assert (root / CI).read_text() == starters.scripts()[CI]


def test_an_edit_of_the_current_template_gets_no_advice(root, capsys):
    edit(root / CI, "timeout-minutes: 120", "timeout-minutes: 300")
    assert init(root, "--refresh") == 0
    assert f"{CI}  (edited)\n" in capsys.readouterr().out


def test_a_new_version_alone_rewrites_nothing(root, monkeypatch):
    before = snapshot(root)
    monkeypatch.setattr(starters, "__version__", "99.0")
    assert init(root, "--refresh") == init(root) == 0
    assert snapshot(root) == before


def test_a_repositorys_own_workflow_and_noxfile_are_passed_over(tmp_path, capsys):
    before = snapshot(write(tmp_path, {CI: "name: ours", "noxfile.py": b"# caf\xe9"}))
    assert init(tmp_path, "--refresh") == 0
    assert snapshot(tmp_path) == before
    assert "kept" not in capsys.readouterr().out


@pytest.mark.parametrize("name", [PIN, starters.UPLOAD_SCRIPT])
def test_a_file_that_a_workflow_needs_comes_back(root, name):
    (root / name).unlink()
    assert init(root, "--refresh") == 0
    assert "wheelweld" in (root / name).read_text()


@pytest.mark.parametrize("newer", ["scripts", "pin"])
def test_an_older_wheelweld_goes_back_only_when_told_to(root, capsys, newer):
    if newer == "pin":
        write(root, {PIN: "wheelweld==99.0"})
    else:
        with pytest.MonkeyPatch.context() as patch:
            become_later_release(patch)
            assert init(root, "--refresh") == 0
    before = snapshot(root)
    assert init(root, "--refresh") == 1
    assert snapshot(root) == before
    assert "fix: upgrade wheelweld" in capsys.readouterr().err
    assert init(root, "--refresh", "--requirement", f"wheelweld=={__version__}") == 0
    assert (root / CI).read_text() == starters.scripts()[CI]


@pytest.mark.parametrize(
    ("origin", "old", "new"),
    [
        (GIT, " @ git+https://example.org/w.git@v1", " @ git+https://example.org/w.git@abcdef12"),
        (GIT, " @ git+https://example.org/w", " @ git+https://example.org/w@abcdef12"),
        (GIT, " @ git+ssh://git@example.org/w@v1", " @ git+ssh://git@example.org/w@abcdef12"),
        (GIT, " @ git+https://${T}@example.org/w@1", " @ git+https://${T}@example.org/w@abcdef12"),
        (GIT, " @ git+https://example.org/w@a", " @ git+https://example.org/w@abcdef12"),
        (GIT, " @ git+https://example.org/w@v2", None),
        (GIT, " @ git+https://example.org/w@abcdef1", None),
        (GIT, " @ file:///src/old", " @ git+https://example.org/w.git@abcdef12"),
        (ARCHIVE, " @ https://example.org/w-1.whl", " @ https://example.org/w-2.whl#sha256=f00"),
        (FOLDER, " @ file:///src/old", " @ file:///src/new"),
        (FOLDER, " @ file:///src/new", None),
        (None, "==0.1.0", f"=={__version__}"),
        (GIT, " ~= 0.1.0", f"=={__version__}"),
        (None, ">=0.1", None),
        (None, "", None),
    ],
)
def test_the_pin_moves_and_the_rest_of_its_file_stays(root, install, capsys, origin, old, new):
    install(origin)
    text = "# ours\n--pre\nwheelweld[nox]{}  # why\nwheelweld-plugin==1\n"
    write(root, {PIN: text.format(old)})
    assert init(root, "--refresh") == 0
    assert (root / PIN).read_text() == text.format(new or old)
    printed = capsys.readouterr()
    assert f"{'edited' if new else 'unchanged':<9}  {Path(PIN)}" in printed.out
    assert not printed.err


@pytest.mark.parametrize(
    ("origin", "why"),
    [
        (None, "nothing says where this wheelweld came from"),
        (FOLDER, "a path that CI cannot reach"),
        (GIT, "came from another place"),
        (ARCHIVE, "came from another place"),
    ],
)
def test_a_pin_that_cannot_follow_is_named_with_a_fix_that_works(
    root, install, capsys, origin, why
):
    install(origin)
    write(root, {PIN: (pin := "wheelweld[nox] @ git+https://u:secret@example.com/mirror@v1\n")})
    assert init(root, "--refresh") == 0
    assert (root / PIN).read_text() == pin
    warning = capsys.readouterr().err
    assert all(part in warning for part in (PIN, why, "--refresh --requirement SOURCE"))

    assert init(root, "--refresh", "--requirement", "git+https://example.com/mirror@v2") == 0
    assert (root / PIN).read_text() == "wheelweld[nox] @ git+https://example.com/mirror@v2\n"
    assert "secret" not in warning + capsys.readouterr().out


@pytest.mark.parametrize(
    "pin",
    [
        "-e ../wheelweld",
        "git+https://example.org/w.git@v1#egg=wheelweld",
        "wheelweld==0.1.0 \\\n  --hash=sha256:f00",
        "wheelweld==0.1.0; os_name == 'nt'\nwheelweld==0.1.1; os_name != 'nt'",
    ],
)
def test_a_pin_in_another_form_is_left_to_the_user(root, capsys, pin):
    before = snapshot(write(root, {PIN: pin}))
    assert init(root, "--refresh") == 0
    assert f"{PIN} was not moved" in capsys.readouterr().err
    assert init(root, "--refresh", "--requirement", "wheelweld==1") == 1
    assert "fix: edit it by hand" in capsys.readouterr().err
    assert snapshot(root) == before


def test_check_does_not_judge_the_pin_or_the_scripts(root, monkeypatch):
    write(root, {PIN: "wheelweld==0.1.0"})
    become_later_release(monkeypatch)
    assert init(root, "--check") == 0
    assert init(root, "--check", "--requirement", "wheelweld") == 2
