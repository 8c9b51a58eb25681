"""No password or token gets into a job's results or output, and a replay brings its own."""

import json
import re
import tomllib
from contextlib import contextmanager

import pytest

from support.index import serve_index
from support.projects import write
from support.wheels import make_wheel

slow = pytest.mark.tier("slow")

TESTS = """
import os, weld_dep

def test_careless():
    print(dict(os.environ))
    assert not os.environ.get("FAIL"), os.environ["UV_EXTRA_INDEX_URL"]
"""


@pytest.fixture
def repo(demo, monkeypatch):
    write(demo.root, {"tests/test_demo.py": TESTS})
    demo.publish("weld_dep", "1.0")
    demo.weld(requires=["weld-dep"])
    monkeypatch.delenv("UV_FIND_LINKS")
    return demo


@pytest.fixture
def private_index(repo, monkeypatch):
    """Only it has weld-dep. It wants a password, and a token in the path."""

    @contextmanager
    def serve(number, **layout):
        login, prefix = f"ci:made-up-password-{number}", f"/made-up-path-{number}"
        with serve_index(repo.root / "index", login, prefix=prefix, **layout) as url:
            url = url.replace("://", f"://{login}@")
            monkeypatch.setenv("UV_EXTRA_INDEX_URL", url)
            yield url

    return serve


def holding_secrets(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return [str(file.relative_to(folder)) for file in files if b"made-up-" in file.read_bytes()]


def locked(repo, name, folder=""):
    lock = repo.root / "test-results" / repo.id / folder / "pylock.toml"
    return next(p for p in tomllib.loads(lock.read_text())["packages"] if p["name"] == name)


def test_a_careless_test_gives_nothing_away_and_a_replay_uses_todays_index(
    repo, private_index, monkeypatch, tmp_path
):
    monkeypatch.setenv("SERVICE_TOKEN", "made-up-variable")
    monkeypatch.setenv("FAIL", "1")
    with private_index(1):
        (repo.id,) = repo.declare({"ENV": {"API_KEY": "made-up-setting"}})
        monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
        result = repo.cli("run", repo.id, "--wheels=wheels", "--json", "--keep")
    assert json.loads(result.out)["jobs"][0]["tests"]["failed"] == 1
    assert "'SERVICE_TOKEN': '****'" in result.err
    assert "made-up-" not in result.out + result.err + (tmp_path / "summary.md").read_text()
    assert holding_secrets(repo.root / "test-results") == []
    assert "://****@127.0.0.1" in repo.report("demo").find(".//failure").text
    (wheel,) = locked(repo, "weld-dep")["wheels"]
    assert wheel["url"] == "../files/weld_dep-1.0-py3-none-any.whl"

    monkeypatch.delenv("FAIL")
    repo.publish("weld_dep", "2.0")
    with private_index(2):
        result = repo.cli("run", repo.id, "--replay=test-results", "--json")
    assert result.status == 0, result.err
    assert json.loads(result.out)["jobs"][0]["installed"]["weld-dep"] == "1.0"


@slow
def test_a_replay_asks_an_index_of_another_layout_and_holds_it_to_the_hash(repo, private_index):
    with private_index(1):
        repo.passes({})
    with private_index(2, files_at="pool"):
        repo.passes({}, "--replay=test-results")
        repo.publish("weld_dep", "1.0", "OTHER = 1")
    with private_index(3, files_at="pool"):
        assert "Hash mismatch" in repo.run({}, "--replay=test-results")["error"]
    assert holding_secrets(repo.root / "test-results") == []


@slow
def test_a_lock_of_the_first_format_is_replayed_and_carried_without_its_urls(
    repo, private_index, monkeypatch
):
    with private_index(1) as url:
        repo.passes({})
    lock = repo.keep_results("old") / repo.id / "pylock.toml"
    text = lock.read_text().replace('"../files/', f'"{url.removesuffix("simple")}files/')
    lock.write_text(re.sub(r"format = 2\n|\[packages.tool.wheelweld\]\nindex.*", "", text))
    assert holding_secrets(repo.root / "old") == [f"{repo.id}/pylock.toml"]
    with private_index(2):
        repo.passes({}, "--replay=old")
        assert holding_secrets(repo.root / "test-results") == []
        monkeypatch.setenv("FAIL", "1")
        assert repo.run({}, "--blame=old")["doubts"] == []
    assert "url" not in locked(repo, "weld-dep", "last-good")["wheels"][0]
    assert holding_secrets(repo.root / "test-results") == []

    lock.write_text(text.replace("format = 2", "format = 3"))
    assert "upgrade wheelweld" in repo.cli("run", repo.id, "--replay=old").error


@slow
def test_a_requirement_by_url_is_stored_masked_and_replayed_from_todays(repo, private_index):
    def require(index, number):
        url = f"{index.removesuffix('simple')}files/{wheel.name}?sig=made-up-query-{number}"
        pyproject.write_text(f"{plain}\n[dependency-groups]\ntest = ['weld-url @ {url}']")

    wheel = make_wheel(repo.root / "index", {"weld_url.py": ""}, name="weld_url", version="1.0")
    pyproject = repo.root / "pyproject.toml"
    plain = pyproject.read_text()
    with private_index(1), serve_index(wheel.parent, "me:made-up-1", prefix="/made-up-own") as url:
        require(url.replace("://", "://me:made-up-1@"), 1)
        repo.passes({}, "--keep")
    assert holding_secrets(repo.root / "test-results") == []
    assert locked(repo, "weld-url")["archive"]["url"].endswith(f"/****/files/{wheel.name}?sig=****")
    with private_index(2) as url:
        require(url, 2)
        assert repo.passes({}, "--replay=test-results", "--keep")["installed"]["weld-url"] == "1.0"
    assert holding_secrets(repo.root / "test-results") == []
