"""How several errors are told at once."""

from wheelweld.errors import WheelweldError, combined


def several(causes):
    return combined(map(WheelweldError, causes))


def test_lists_of_problems_join_under_one_heading():
    assert str(combined([several("ab"), several("bc")])) == "3 problems:\na\nb\nc"


def test_what_was_added_to_a_list_is_not_lost():
    advised = several("ab")
    advised.fix = "mend both"
    assert "fix: mend both" in str(combined([advised, several("c")]))
