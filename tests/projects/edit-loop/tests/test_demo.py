from demo import second


def test_value():
    assert second.value == 1000
