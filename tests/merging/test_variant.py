"""Variant, and the public names that give or take one."""

import pytest

from merge_wheels import MergeError, Variant, files_under, merge, read_manifest
from support.merging import make_inputs


@pytest.mark.parametrize(
    ("text", "as_label", "as_suffix"),
    [
        ("cu12", Variant(12), Variant(12)),
        ("CU128", Variant(12), Variant(12)),
        ("cuda13", None, Variant(13)),
        ("cuda12x", None, Variant(12)),
        ("12", None, None),
        ("cu1", None, None),
        ("cu12-dev", None, None),
    ],
)
def test_parsing(text, as_label, as_suffix):
    assert (Variant.parse(text), Variant.parse_suffix(text)) == (as_label, as_suffix)


def test_a_merged_wheel_gives_and_takes_variants(tmp_path):
    result = merge(make_inputs(tmp_path), tmp_path)
    assert result.variants == read_manifest(result.wheel).variants == (Variant(12), Variant(13))
    assert [variant.label for variant in result.variants] == ["cu12", "cu13"]
    assert files_under(result.wheel, Variant(12)) == files_under(result.wheel, 12)
    with pytest.raises(MergeError, match="has builds for cu12 and cu13, not cu14"):
        files_under(result.wheel, Variant(14))
