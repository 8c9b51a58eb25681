"""`python -m merge_wheels` and `wheelweld merge`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.merging import SIMPLE, make_inputs

NAME = "pkg-1.0-py3-none-linux_x86_64.whl"


@pytest.fixture(params=["merge_wheels", "wheelweld merge"])
def command(request, tmp_path):
    def run(*arguments, **options):
        words = [sys.executable, "-m", *request.param.split(), *map(str, arguments)]
        return subprocess.run(words, cwd=tmp_path, text=True, capture_output=True, **options)

    return run


def test_prints_the_path_and_leaves_old_files_alone(command, tmp_path):
    inputs = [w.rename(w.with_name(f"{w.stem}.{w.parent.name}.whl")) for w in make_inputs(tmp_path)]
    old = tmp_path / "pkg-9.0-py3-none-any.whl"
    old.write_text("old")
    done = command(*inputs, "--output-dir", tmp_path)
    assert (done.returncode, done.stdout) == (0, f"{tmp_path / NAME}\n")
    assert done.stderr.startswith("merged cu12 and cu13")
    assert "pkg/mod.py" in done.stderr
    assert old.read_text() == "old"


def test_json(command, tmp_path):
    report = json.loads(command(*make_inputs(tmp_path), "--json", "--compact").stdout)
    assert (tmp_path / report["wheel"]).is_file()
    assert report == {
        "wheel": str(Path("dist", NAME)),
        "parts": [],
        "majors": [12, 13],
        "variants": ["cu12", "cu13"],
        "notes": [
            "modules with a build for each major: pkg.mod",
            "a plain install requires 'cuda-bindings>=12,<14'",
        ],
        "faults": [],
    }


def test_a_refusal(command, tmp_path):
    done = command("a.whl", "b.whl", "-o", "out", "--json")
    assert done.returncode == 1
    assert done.stderr.startswith("error: 2 problems:\n  - a.whl: cannot be read")
    assert len(json.loads(done.stdout)["faults"]) == 2
    assert not list(tmp_path.iterdir())
    assert "Traceback" in command("a.whl", "--debug").stderr
    assert command().returncode == 2


def test_an_output_folder_that_is_a_file(command, tmp_path):
    (tmp_path / "out").touch()
    done = command(*make_inputs(tmp_path), "-o", "out")
    assert done.returncode == 1
    assert "cannot be written" in done.stderr


def test_order_umask_and_hash_seed_change_no_byte(command, tmp_path):
    files = SIMPLE | {f"p{n}/{name}": "@MAJOR@" for n in range(3) for name in ("__init__.py", "x")}
    inputs = make_inputs(tmp_path, files, (12, 13, 14))
    for seed, umask, order in (("1", 0o022, 1), ("2", 0o077, -1)):
        env = os.environ | {"PYTHONHASHSEED": seed}
        mask = {"umask": umask} if os.name == "posix" else {}
        command(*inputs[::order], "-o", seed, env=env, check=True, **mask)
    assert (tmp_path / "1" / NAME).read_bytes() == (tmp_path / "2" / NAME).read_bytes()


def test_a_plain_merge_imports_nothing_heavy(command, tmp_path):
    needs = {m: [f"Requires-Dist: cuda-bindings<{m + 1},>={m}.0.3"] for m in (12, 13)}
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    report = command(*make_inputs(tmp_path, metadata=needs), env=env, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "merge_wheels._read.verification" in imported
    assert not imported & {"packaging", "email", "rich", "yaml", "logging", "subprocess"}
