import pytest

from support.index import forget_index_settings


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    forget_index_settings(monkeypatch)
    monkeypatch.setenv("WHEELWELD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.chdir(tmp_path)
