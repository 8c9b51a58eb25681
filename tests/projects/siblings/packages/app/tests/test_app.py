import app
import cuda.bindings


def test_one_major_throughout():
    assert "site-packages" in app.__file__
    assert app.value[:2] == [int(cuda.bindings.__version__[:2])] * 2


def test_that_fails_under_13():
    assert app.value[0] != 13
