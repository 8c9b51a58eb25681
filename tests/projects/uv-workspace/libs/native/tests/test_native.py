import helper
import native
import six


def test_name():
    assert native.name() == "new"


def test_requirements():
    assert (helper.WHERE, six.__version__) == ("workspace", "1.16.0")
