from pathlib import Path

import pytest

from wheelweld import memos


def test_a_saved_value_comes_back(tmp_path):
    memos.save(tmp_path / "new/memo", {"floor": "13.0.3", "file": Path("a")})
    assert memos.load(tmp_path / "new/memo", dict) == {"floor": "13.0.3", "file": "a"}


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:-3],
        lambda content: bytes(len(content)),
        lambda content: content.replace(b"13.0.3", b"13.0.4"),  # still valid JSON
    ],
)
def test_a_damaged_memo_is_a_miss(tmp_path, damage):
    memos.save(file := tmp_path / "memo", {"floor": "13.0.3"})
    file.write_bytes(damage(file.read_bytes()))
    assert memos.load(file, dict) is None


def test_a_missing_or_misshapen_memo_is_a_miss(tmp_path):
    assert memos.load(tmp_path / "memo", dict) is None
    memos.save(tmp_path / "memo", {"floor": "13.0.3"})
    assert memos.load(tmp_path / "memo", lambda fields: fields["toolkit"]) is None


def test_a_cache_key_does_not_depend_on_the_order_of_a_set():
    assert memos.cache_key({1, 9}) == memos.cache_key({9, 1}) != memos.cache_key({1, 8})
