import pytest

from support.projects import Wheelweld


@pytest.fixture(scope="session")
def wheelweld(tmp_path_factory):
    """Shared, so that each test also builds in a slot that another project has just used."""
    return Wheelweld(tmp_path_factory.mktemp("wheelweld"))


@pytest.fixture
def c_project(sample):
    return sample("c-module")
