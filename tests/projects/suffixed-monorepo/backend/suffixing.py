"""Names each build NAME-cuNN and has it require its sibling by such a name, as RAPIDS does."""

import os
import re
import tomllib
from pathlib import Path

from setuptools import build_meta

SUFFIX = f"-cu{os.environ['WHEELWELD_BUILD_CUDA_MAJOR']}"
PYPROJECT = Path("pyproject.toml")


def get_requires_for_build_wheel(config_settings=None):
    is_top = tomllib.loads(PYPROJECT.read_text())["project"]["name"] == "top"
    return [f"base{SUFFIX}"] if is_top else []


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    PYPROJECT.write_text(
        re.sub(r'(?<=")(base|top)(?="\nversion|==)', rf"\1{SUFFIX}", PYPROJECT.read_text())
    )
    return build_meta.build_wheel(wheel_directory, config_settings)
