from importlib.util import find_spec

import cuda.bindings
import tables
import words.built


def test_everything_is_of_the_major_of_the_bindings():
    major = int(cuda.bindings.__version__.partition(".")[0])
    assert words.built.MAJOR == tables.MAJOR == major
    assert bool(find_spec("words.newer")) == (major >= 13)
