"""Generated files install wheelweld from where the user says, and never by its name unasked."""

import pytest
from packaging.requirements import Requirement

from support.adopted import init
from support.projects import snapshot
from wheelweld.cli import main


def installed_by(root):
    return Requirement((root / "ci/wheelweld-requirements.txt").read_text().splitlines()[-1])


@pytest.mark.parametrize(
    ("origin", "url"),
    [
        (
            {"url": "https://example.org/w.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "git+https://example.org/w.git@abc",
        ),
        (
            {
                "url": "ssh://git@example.org/w",
                "vcs_info": {"vcs": "git", "commit_id": "abc", "requested_revision": "main"},
                "subdirectory": "tool",
            },
            "git+ssh://git@example.org/w@abc#subdirectory=tool",
        ),
        (
            {"url": "https://example.org/w.whl", "archive_info": {"hashes": {"sha256": "f00"}}},
            "https://example.org/w.whl#sha256=f00",
        ),
        ({"url": "file:///src/a%20b", "dir_info": {"editable": True}}, "file:///src/a%20b"),
    ],
)
def test_the_default_is_where_the_running_one_came_from(tmp_path, install, capsys, origin, url):
    install(origin)
    assert main(["init", str(tmp_path)]) == 0
    assert installed_by(tmp_path) == Requirement(f"wheelweld[nox,release] @ {url}")
    assert ("other machines cannot reach" in capsys.readouterr().out) == url.startswith("file:")


def test_with_no_known_origin_it_asks_once(tmp_path, install, capsys):
    install(None)
    assert main(["init", str(tmp_path)]) == 2
    assert "--requirement" in capsys.readouterr().err
    assert not snapshot(tmp_path)

    assert init(tmp_path) == 0
    assert main(["init", str(tmp_path)]) == 0


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("wheelweld", "wheelweld[nox,release]"),
        ("wheelweld==1.2", "wheelweld[nox,release]==1.2"),
        ("wheelweld @ https://example.org/w", "wheelweld[nox,release] @ https://example.org/w"),
        ("git+https://example.org/w@v1", "wheelweld[nox,release] @ git+https://example.org/w@v1"),
        ("git+file:///src/w", "wheelweld[nox,release] @ git+file://localhost/src/w"),  # for pip 23
        ("./my tool", "wheelweld[nox,release] @ {}/my%20tool"),
    ],
)
def test_the_option_takes_what_pip_takes(tmp_path, monkeypatch, given, written):
    (tmp_path / "my tool").mkdir()
    monkeypatch.chdir(tmp_path)
    assert init(tmp_path, "--requirement", given) == 0
    assert installed_by(tmp_path) == Requirement(written.format(tmp_path.as_uri()))


@pytest.mark.parametrize(
    "given",
    [
        "",
        "requests",
        "./missing",
        "wheelweld; os_name == 'nt'",
        "wheelweld\nrequests",
        "https://example.org/w.whl\nrequests",
        'https://example.org/w"]',
        "wheelweld @ tool",
    ],
)
def test_anything_else_is_refused(tmp_path, capsys, given):
    assert init(tmp_path, "--requirement", given) == 2
    assert "fix: give --requirement" in capsys.readouterr().err
    assert not snapshot(tmp_path)
