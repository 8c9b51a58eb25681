"""Where the user's pip gets packages from.

The files and their precedence are those of https://pip.pypa.io/en/stable/topics/configuration/.
`pip config list` would not do: it prints every file's value, and not which one wins.
"""

import configparser
import os
import sys
from pathlib import Path

from wheelweld.errors import WheelweldError

_FILE_NAME = "pip.ini" if os.name == "nt" else "pip.conf"


def pip_settings() -> dict[str, str]:
    """The options that are set for `pip install`, by their long names."""
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for file in _config_files():
        parser = _read(file)
        for section in filter(parser.has_section, sections):
            sections[section] |= {_option(key): value for key, value in parser.items(section)}
    variables = {_option(k[4:]): v for k, v in os.environ.items() if k.startswith("PIP_")}
    # The last one wins. An empty value cancels only those of the same section.
    layers = (sections["global"], sections["install"], variables)
    return {option: value for layer in layers for option, value in layer.items() if value}


def is_on(value: str) -> bool:
    return value.lower() in ("y", "yes", "t", "true", "on", "1")


def _option(key: str) -> str:
    return key.lower().replace("_", "-").removeprefix("--")


def _config_files() -> list[str]:
    """Each overrides those before it."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return []
    folders = _global_folders()
    if not os.path.exists(chosen):
        folders += _user_folders()
    # The user's pip is that of the active environment, which need not be wheelweld's.
    active = os.environ.get("VIRTUAL_ENV")
    folders.append(active if active and os.path.exists(f"{active}/{_FILE_NAME}") else sys.prefix)
    files = [*(os.path.join(folder, _FILE_NAME) for folder in folders), chosen]
    return list(filter(os.path.isfile, files))


def _global_folders() -> list[str]:
    import platformdirs

    find = platformdirs.site_data_dir if sys.platform == "darwin" else platformdirs.site_config_dir
    folders = find("pip", appauthor=False, multipath=True).split(os.pathsep)
    return folders if sys.platform in ("win32", "darwin") else [*folders, "/etc"]


def _user_folders() -> list[str]:
    import platformdirs

    legacy = os.path.expanduser("~/pip" if os.name == "nt" else "~/.pip")
    current = platformdirs.user_config_dir("pip", appauthor=False, roaming=True)
    if sys.platform == "darwin" and not os.path.isdir(current):
        current = os.path.expanduser("~/.config/pip")
    return [legacy, current]


def _read(file: str) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser()
    try:
        parser.read(file, encoding="utf-8" if sys.flags.utf8_mode else "locale")
    except (configparser.Error, UnicodeDecodeError) as error:
        cause = f"cannot read pip's configuration: {error}"
        raise WheelweldError(cause, file=Path(file)) from error
    return parser
