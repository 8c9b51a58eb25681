"""The fixture that nearly all of numba-cuda's tests use, and that its wheel does not hold."""

import pytest


@pytest.fixture(scope="class")
def initialize_from_pytest_config(request: pytest.FixtureRequest) -> None:
    request.cls._dump_failed_filechecks = False
