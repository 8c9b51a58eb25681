"""No password or token gets into the cache or a message, and the cache is its owner's alone."""

import os
import signal
import stat
import subprocess
import sys

import pytest

from support.index import forget_index_settings, serve_index
from support.projects import write
from support.wheels import make_wheel
from wheelweld import process
from wheelweld.environments.cache import cache_folder, made_once
from wheelweld.environments.cleaning import clean

# It needs no index but the test's own.
CARELESS_BACKEND = """
import os, sys

def build_wheel(folder, settings=None, metadata=None):
    print(dict(os.environ), settings)
    sys.exit(f"no luck at {os.environ.get('UV_INDEX_URL')} with {os.environ['SERVICE_TOKEN']}")
"""
PYPROJECT = """
[build-system]
requires = {requires}
build-backend = "backend"
backend-path = ["."]
[project]
name = "demo"
version = "1"
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    forget_index_settings(monkeypatch)
    monkeypatch.setenv("WHEELWELD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("SERVICE_TOKEN", "made-up-variable")
    return tmp_path / "cache"


def failed_build(folder, requires, *options):
    files = {"backend.py": CARELESS_BACKEND, "pyproject.toml": PYPROJECT.format(requires=requires)}
    write(folder, files)
    command = [sys.executable, "-m", "wheelweld", "build", "--json", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 1
    return done.stdout + done.stderr


def holding_secrets(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return [str(file.relative_to(folder)) for file in files if b"made-up-" in file.read_bytes()]


def test_a_build_that_prints_its_environment_gives_nothing_away(tmp_path, cache, monkeypatch):
    make_wheel(tmp_path / "index", {"tool.py": ""}, name="tool", version="1")
    wheel = make_wheel(tmp_path / "index", {"other.py": ""}, name="other", version="1")
    with serve_index(wheel.parent, "ci:made-up-password", prefix="/made-up-path") as url:
        url = url.replace("://", "://ci:made-up-password@")
        monkeypatch.setenv("UV_INDEX_URL", url)
        monkeypatch.setenv("WAY_IN", "made-up-path")
        by_url = url.replace("made-up-path/simple", f"${{WAY_IN}}/files/{wheel.name}")
        by_url = by_url.replace("ci:made-up-password@", "") + "?sig=${SERVICE_TOKEN}"
        monkeypatch.setenv("UV_CONSTRAINT", str(tmp_path / "pins.txt"))
        write(tmp_path, {"pins.txt": f"other @ {by_url}"})
        said = failed_build(tmp_path / "demo", ["tool", "other"], "--debug")
    assert "Traceback" in said
    assert "no luck at http://****@127.0.0.1" in said
    assert "/****/simple with ****" in said
    assert "made-up-" not in said
    assert list(cache.rglob("other-1.dist-info/direct_url.json"))
    assert holding_secrets(cache) == []


def test_an_error_of_the_index_in_pips_file_shows_no_secret(tmp_path, cache, monkeypatch):
    wheel = make_wheel(tmp_path / "index", {"tool.py": ""}, name="tool", version="1")
    with serve_index(wheel.parent, prefix="/made-up-path") as url:
        write(tmp_path, {"pip.conf": f"[global]\nindex-url = {url}\nfind-links = {url}/none"})
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
        said = failed_build(tmp_path / "demo", ["tool"], "--debug")
    assert "/****/simple/none" in said
    assert "made-up-" not in said
    assert holding_secrets(cache) == []


def test_a_log_is_masked_however_the_output_comes(tmp_path):
    code = (
        "import os, time; os.write(1, b'a made-up-'); time.sleep(0.05); os.write(2, b'variable b')"
    )
    assert process.run([sys.executable, "-c", code], log=tmp_path / "log") == "a **** b"
    with pytest.raises(process.CommandError) as raised:
        process.run([sys.executable, "-c", "exit(3)", "made-up-variable"], log=tmp_path / "log")
    assert "made-up-variable" not in raised.value.cause + (tmp_path / "log").read_text()


def test_a_server_that_a_program_leaves_running_is_not_waited_for(tmp_path):
    server = int(process.run(["sh", "-c", "sleep 600 & echo $!"], log=tmp_path / "log"))
    os.kill(server, 0)  # raises unless it still runs
    os.kill(server, signal.SIGKILL)


def test_only_our_part_of_a_shared_cache_folder_is_made_private(cache):
    def modes():
        folders = (cache, cache / "v2", cache / "v2/builds")
        return [stat.S_IMODE(folder.stat().st_mode) for folder in folders]

    cache_folder("builds")
    assert modes() == [0o700, 0o700, 0o700]
    for folder in (cache, cache / "v2", cache / "v2/builds"):
        folder.chmod(0o755)
    cache_folder("builds")
    assert modes() == [0o755, 0o755, 0o700]


def test_clean_frees_kinds_that_only_another_format_has(cache):
    made_once(cache_folder("wheels") / "a", lambda draft: write(draft, {"url": "made-up-password"}))
    (cache / "v2").rename(cache / "v1")
    (cache / "v1/wheels").rename(cache / "v1/pip")
    write(cache, {"v1/theirs/a/file": "", "v1/theirs/a.lock": ""})
    assert clean(keep_downloads=True).freed["pip"] > 0
    assert holding_secrets(cache) == []
    assert (cache / "v1/theirs/a/file").exists()
