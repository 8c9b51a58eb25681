import pure


def test():
    assert "site-pack" in pure.__file__
