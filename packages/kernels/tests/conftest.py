"""The GPU switch."""

import os

import pytest
from weldgpu.core import Device, DriverError


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        try:
            Device()
        except DriverError as error:
            if os.environ.get("WHEELWELD_REQUIRE_GPU", "") not in ("", "0"):
                pytest.fail(f"WHEELWELD_REQUIRE_GPU is set, and {error}", pytrace=False)
            pytest.skip(f"needs a GPU: {error}")
