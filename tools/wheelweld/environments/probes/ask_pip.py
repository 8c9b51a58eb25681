"""Says what `pip install` takes the named options to be, and which files it looked in.

`pip config list` cannot: it prints every file's value, and not which one wins.
"""

import json
import os
import sys
from contextlib import suppress

from pip._internal.configuration import Configuration
from pip._internal.exceptions import ConfigurationError

_SECTIONS = ("global", "install", ":env:")  # the last one wins


def files_of(configuration: Configuration) -> list[str]:
    return [file for _, files in configuration.iter_config_files() for file in files]


def main(options: list[str]) -> None:
    configuration = Configuration(isolated=False)
    files = files_of(configuration)
    # This pip is wheelweld's. The user's is that of the active environment, which may be another.
    own, sys.prefix = sys.prefix, os.environ.get("VIRTUAL_ENV") or sys.prefix
    of_active = [file for file in files_of(configuration) if file not in files]
    if not any(map(os.path.exists, of_active)):
        sys.prefix = own
    configuration.load()
    values = {}
    for section in _SECTIONS:
        for option in options:
            with suppress(ConfigurationError):  # it is not set there
                if value := configuration.get_value(f"{section}.{option}"):
                    values[option] = value
    print(json.dumps({"values": values, "files": files + of_active}))


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except ConfigurationError as error:
        sys.exit(str(error))
