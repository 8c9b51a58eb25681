"""The upload script needs the standard library alone. tests/releasing runs it on a real index."""

import ast
import hashlib
import json
import sys
from pathlib import Path

import pytest

from support.projects import write
from wheelweld.scaffolding import resume_upload


def test_it_imports_only_the_standard_library():
    nodes = list(ast.walk(ast.parse(Path(resume_upload.__file__).read_text())))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [a.name for node in nodes if isinstance(node, ast.Import) for a in node.names]
    assert {module.partition(".")[0] for module in modules} <= sys.stdlib_module_names


@pytest.mark.parametrize("pip_works", [True, False])
def test_with_no_index_given_it_asks_pypi_or_leaves_nothing_out(tmp_path, monkeypatch, pip_works):
    entry = {"file": "a-1.tar.gz", "package": "a", "upload": True}
    manifest = {"files": [entry | {"sha256": hashlib.sha256(b"a").hexdigest()}]}
    release = write(tmp_path / "r", {"a-1.tar.gz": "a", "manifest.json": json.dumps(manifest)})
    asked = []
    monkeypatch.setattr(resume_upload, "hashes_on", lambda index, _: asked.append(index) or {})
    monkeypatch.setenv("PIP_INDEX_URL", "https://mirror.invalid/simple")
    if not pip_works:
        monkeypatch.setenv("PYTHONPATH", str(write(tmp_path / "new", {"pip/__init__.py": ""})))
    monkeypatch.setattr(sys, "argv", ["", str(release), str(tmp_path / "upload")])
    resume_upload.main()
    assert [url.startswith("https://pypi.") for url in asked] == ([True] if pip_works else [])
    assert (tmp_path / "upload/a-1.tar.gz").read_text() == "a"
