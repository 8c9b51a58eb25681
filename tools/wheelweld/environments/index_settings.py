"""The user's settings for pip and for uv, joined and put in uv's terms.

Where both give one value, uv's variable wins. Where both give a list, both lists hold.
"""

import configparser
import json
import os
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wheelweld import secrets
from wheelweld.errors import WheelweldError

# pip's option, and the variable that means the same to uv.
_VALUES = {
    "index-url": "UV_INDEX_URL",
    "uploaded-prior-to": "UV_EXCLUDE_NEWER",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
}
_LISTS = {"extra-index-url": "UV_EXTRA_INDEX_URL", "trusted-host": "UV_INSECURE_HOST"}
_PATHS = ("SSL_CERT_FILE", "SSL_CLIENT_CERT", "UV_CACHE_DIR", "UV_CONFIG_FILE")
_STEERING = re.compile(
    r"UV_(\w*INDEX(_URL|_STRATEGY)?|FIND_LINKS|EXCLUDE_NEWER|PRERELEASE|RESOLUTION|NO_CONFIG)"
)
_VERSION_LIMIT = re.compile(r"^[ \t]*\w[\w.-]*[ \t]*[<>=!~].*?(?=\s#|\s--|\\|$)", re.M)
_NESTED = re.compile(r"^\s*(?:-[cr]|--constraint|--requirement)[\s=]*(\S+)", re.M)
_WEB_URL = re.compile(r"""https?://[^\s"]+""")
_PIP_FILE = "pip.ini" if os.name == "nt" else "pip.conf"


@dataclass(frozen=True)
class IndexSettings:
    variables: Mapping[str, str]  # the whole environment of uv
    options: tuple[str, ...]  # for which uv has no variable
    constraints: tuple[str, ...]  # paths or URLs
    build_constraints: tuple[str, ...]

    def fingerprint(self) -> list[tuple[str, str]]:
        """What steers the resolver besides the requirements, with the text of each file."""
        overrides = self.variables.get("UV_OVERRIDE", "").split()
        links = self.variables.get("UV_FIND_LINKS", "").split(",")
        return [
            *sorted(item for item in self.variables.items() if _STEERING.fullmatch(item[0])),
            *(("link", file) for file in files_at(links)),
            *(("option", option) for option in self.options),
            *(("constraints", text) for text in _texts(self.constraints)),
            *(("build constraints", text) for text in _texts(self.build_constraints)),
            *(("overrides", text) for text in _texts(overrides)),
            *(("uv.toml", text) for text in self.uv_configuration()),
        ]

    def indexes(self) -> dict[str, str]:
        """The URL of each index and page of links, by a name that says which setting gives it."""
        given = self.variables
        listed = {
            "index-url": [given.get("UV_DEFAULT_INDEX") or given.get("UV_INDEX_URL", "")],
            "extra-index-url": [given.get("UV_INDEX", ""), given.get("UV_EXTRA_INDEX_URL", "")],
            "find-links": given.get("UV_FIND_LINKS", "").split(","),
            "index of uv.toml": [*map(_indexes_in, self.uv_configuration())],
        }
        return {
            f"{setting} {number}": url
            for setting, texts in listed.items()
            for number, url in enumerate(_WEB_URL.findall(" ".join(texts)), start=1)
        }

    def version_limits(self) -> list[str]:
        """The lines of all constraints that name no file, and so mean the same anywhere."""
        texts = _texts([*self.constraints, *self.build_constraints])
        return [line.strip() for text in texts for line in _VERSION_LIMIT.findall(text)]

    def uv_configuration(self) -> list[str]:
        """The text of each uv.toml that holds outside a project."""
        if chosen := self.variables.get("UV_CONFIG_FILE"):
            return list(_texts([chosen]))
        if sys.platform == "win32":
            folders = [os.environ.get(name, "") for name in ("APPDATA", "PROGRAMDATA")]
        else:
            user = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
            folders = [user, *os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":"), "/etc"]
        files = (os.path.join(folder, "uv", "uv.toml") for folder in folders if folder)
        return list(_texts(filter(os.path.isfile, files)))


def index_settings() -> IndexSettings:
    """Every path is absolute, since uv runs in another folder."""
    pip = pip_settings()
    variables = _implied_by(pip) | dict(os.environ)

    def take(option: str, variable: str, separator: str | None = None) -> list[str]:
        both = variables.pop(variable, "").split(separator) + pip.get(option, "").split()
        return list(dict.fromkeys(filter(None, both)))

    for option, variable in _LISTS.items():
        if values := take(option, variable):
            variables[variable] = " ".join(values)
    links = map(_absolute, take("find-links", "UV_FIND_LINKS", ","))
    # pip passes over a missing folder; uv would stop.
    if found := [link for link in links if "://" in link or os.path.exists(link)]:
        variables["UV_FIND_LINKS"] = ",".join(found)
    for variable in filter(variables.get, _PATHS):
        variables[variable] = _absolute(variables[variable])
    if overrides := variables.get("UV_OVERRIDE"):
        variables["UV_OVERRIDE"] = " ".join(map(_absolute, overrides.split()))
    constraints = tuple(map(_absolute, take("constraint", "UV_CONSTRAINT")))
    for_builds = tuple(map(_absolute, take("build-constraint", "UV_BUILD_CONSTRAINT")))
    settings = IndexSettings(variables, tuple(_options(pip)), constraints, for_builds)
    files = [*constraints, *for_builds, *variables.get("UV_OVERRIDE", "").split()]
    secrets.remember([pip, settings.indexes(), *_texts(files), *settings.uv_configuration()])
    return settings


def _indexes_in(uv_toml: str) -> str:
    """The settings of the file that name indexes, as text."""
    with suppress(tomllib.TOMLDecodeError, AttributeError):  # uv reports it
        document = tomllib.loads(uv_toml)
        tables = [document, document.get("pip", {})]
        keys = ("index", "index-url", "extra-index-url", "find-links")
        return json.dumps([table.get(key) for table in tables for key in keys], default=str)
    return ""


def _implied_by(pip: Mapping[str, str]) -> dict[str, str]:
    variables = {variable: pip[option] for option, variable in _VALUES.items() if option in pip}
    if "UV_DEFAULT_INDEX" in os.environ:
        variables.pop("UV_INDEX_URL", None)
    if "extra-index-url" in pip:
        # pip takes the best release of all its indexes; uv would stop at the first with the name.
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    if _is_on(pip.get("pre", "")):
        variables["UV_PRERELEASE"] = "allow"
    if pip.get("keyring-provider") in ("subprocess", "import"):
        variables["UV_KEYRING_PROVIDER"] = "subprocess"
    if "proxy" in pip:
        variables |= {"HTTP_PROXY": pip["proxy"], "HTTPS_PROXY": pip["proxy"]}
    return variables


def _options(pip: Mapping[str, str]) -> Iterator[str]:
    if _is_on(pip.get("no-index", "")):
        yield "--no-index"
    for option in ("only-binary", "no-binary"):
        for name in pip.get(option, "").replace(",", " ").split():
            yield f"--{option}={name}"


def _absolute(location: str) -> str:
    return location if "://" in location else os.path.abspath(os.path.expanduser(location))


def _texts(locations: Iterable[str]) -> Iterator[str]:
    """The text of each file and of those that it includes. A remote one goes by its URL."""
    pending = list(locations)
    for location in pending:
        if location.startswith("file:"):
            location = str(path_of(location))
        if not os.path.isfile(location):
            yield location
            continue
        text = Path(location).read_text(encoding="utf-8", errors="replace")
        yield text
        for name in _NESTED.findall(text):
            nested = name if "://" in name else os.path.normpath(Path(location).parent / name)
            if nested not in pending:
                pending.append(nested)


def files_at(links: Iterable[str]) -> Iterator[str]:
    """A folder's wheels can be built again under the same names, which an index's cannot."""
    for link in filter(None, links):
        folder = path_of(link) if link.startswith("file:") else Path(link)
        for file in sorted([*folder.glob("*.whl"), *folder.glob("*.tar.gz")]):
            if file.exists():
                yield f"{file.name} {file.stat().st_size} {file.stat().st_mtime_ns}"


def path_of(url: str) -> Path:
    """The file that a `file:` URL names."""
    from urllib.parse import urlsplit
    from urllib.request import url2pathname  # slow to import

    return Path(url2pathname(urlsplit(url).path))


def url_of(location: str) -> str:
    """uv splits a path at its spaces, even on the command line."""
    return location if "://" in location else Path(location).as_uri()


def pip_settings() -> dict[str, str]:
    """The options that are set for `pip install`, by their long names.

    The files and their precedence are those of https://pip.pypa.io/en/stable/topics/configuration/.
    `pip config list` would not do: it prints every file's value, and not which one wins.
    """
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for file in _pip_files():
        parser = _read_pip_file(file)
        for section in filter(parser.has_section, sections):
            sections[section] |= {_pip_option(key): value for key, value in parser.items(section)}
    variables = {_pip_option(k[4:]): v for k, v in os.environ.items() if k.startswith("PIP_")}
    # The last one wins. An empty value cancels only those of the same section.
    layers = (sections["global"], sections["install"], variables)
    return {option: value for layer in layers for option, value in layer.items() if value}


def _is_on(value: str) -> bool:
    return value.lower() in ("y", "yes", "t", "true", "on", "1")


def _pip_option(key: str) -> str:
    return key.lower().replace("_", "-").removeprefix("--")


def _pip_files() -> list[str]:
    """Each overrides those before it."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return []
    folders = _global_pip_folders()
    if not os.path.exists(chosen):
        folders += _user_pip_folders()
    # The user's pip is that of the active environment, which need not be wheelweld's.
    active = os.environ.get("VIRTUAL_ENV")
    folders.append(active if active and os.path.exists(f"{active}/{_PIP_FILE}") else sys.prefix)
    files = [*(os.path.join(folder, _PIP_FILE) for folder in folders), chosen]
    return list(filter(os.path.isfile, files))


def _global_pip_folders() -> list[str]:
    import platformdirs

    find = platformdirs.site_data_dir if sys.platform == "darwin" else platformdirs.site_config_dir
    folders = find("pip", appauthor=False, multipath=True).split(os.pathsep)
    return folders if sys.platform in ("win32", "darwin") else [*folders, "/etc"]


def _user_pip_folders() -> list[str]:
    import platformdirs

    legacy = os.path.expanduser("~/pip" if os.name == "nt" else "~/.pip")
    current = platformdirs.user_config_dir("pip", appauthor=False, roaming=True)
    if sys.platform == "darwin" and not os.path.isdir(current):
        current = os.path.expanduser("~/.config/pip")
    return [legacy, current]


def _read_pip_file(file: str) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser()
    try:
        parser.read(file, encoding="utf-8" if sys.flags.utf8_mode else "locale")
    except (configparser.Error, UnicodeDecodeError) as error:
        # The message quotes the line, where a path may hold a token.
        secrets.remember({"index-url": str(error)})
        cause = f"cannot read pip's configuration: {error}"
        raise WheelweldError(cause, file=Path(file)) from error
    return parser
