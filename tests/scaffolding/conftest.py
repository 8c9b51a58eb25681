import json

import pytest

from support.projects import write


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    """Put a record of wheelweld's origin ahead of the real one."""

    def record(origin):
        files = {"METADATA": "Name: wheelweld\nVersion: 1\n"}
        files |= {"direct_url.json": json.dumps(origin)} if origin else {}
        site = tmp_path_factory.mktemp("site")
        write(site / "wheelweld-1.dist-info", files)
        monkeypatch.syspath_prepend(site)

    return record
