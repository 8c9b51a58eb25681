"""The passwords and tokens that this process knows of, and masking them in text.

Those in environment variables are found here. Whoever reads a settings file passes it to
`remember`. This module needs only the standard library of Python 3.9.
"""

from __future__ import annotations

import base64
import json
import os
import re
import shlex
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus, unquote

MASK = "****"

# Names are matched in upper case, with underscores between their words.
_SECRET_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY)(_|\d|$)"
    r"|(^|_)(PASS|PAT|AUTH|AUTHORIZATION|CREDS|JWT|COOKIE)$|._(KEY|PWD)$"
)
_PUBLIC_NAME = re.compile(
    r"_(FILE|PATH|DIR|URL|URI|NAME|USER|USERNAME|TYPE|PROVIDER|HELPER|STORE)$"
    r"|(CACHE|PUBLIC|SORT|GPG)_KEY$"
)
_SECRET_PARAMETER = re.compile(r"(^|_)(KEY|SIG|SIGNATURE|CODE|T)$")
# Any part of the path of such a URL may be a token, as on Cloudsmith, Gemfury and conda channels.
_INDEX_NAME = re.compile(r"INDEX|FIND_LINKS|CONSTRAINT|OVERRIDE|CHANNEL|MIRROR|CONDA|REGISTRY")
_COMMON = re.compile(
    r"true|false|none|null|auto|default|(en|dis)abled|required|optional|unset|undefined|password|"
    r"secret|token|__token__|x-access-token|oauth2|git|postgres|localhost|\d{1,7}|\*+|"
    r"\+?simple|packages?|packaging|projects?|repository|artifactory|releases|download|"
    r"conda-forge|(linux|win|osx)-\w+|(python)?\d+(\.\d+)+|wheelweld|setuptools|installed",
    re.IGNORECASE,
)
_PUBLIC_HOSTS = ("github.com", "gitlab.com", "download.pytorch.org")
_SHORTEST = 6

_URL = re.compile(
    r"(?<=\w)://(?:(?P<login>[^\s/\"<>`]*)@)?(?P<host>[^\s/?#\"'<>`\\,]*)"
    r"(?P<path>(?:(?!,\w+://)[^\s?#\"'<>`\\])*)(?P<query>\?(?:(?!,\w+://)[^\s#\"'<>`\\])*)?"
)
_UNESCAPED_LOGIN = re.compile(r"://([^\s/:@\[]+:(?!\d+/)[^\s@]+)@")  # with a bare /, ? or # in it
_EXPANDED = re.compile(r"\$\{(\w+)\}")
_BEFORE_URL = re.compile(
    r"(?:(?P<requirement>@\s*)|(?P<option>(?:index-url|find-links|\B-[if])[\s=]+))?"
    r"(?P<scheme>[\w+]+)$"
)
# A name in lower case counts only as an option: `token=self.token` is a line of a traceback.
_NAMING = re.compile(
    r"""(?<![\w-])(?:
        (?:-D)?([A-Z][A-Z0-9_]*)(?::STRING)?=[\\"']*
      | ["']([A-Z][A-Z0-9_]*)["']:\ ["']
      | (?:--|-[CD])([\w.-]+)=[\\"']*
      | --([\w-]*(?:token|password|api-key))\ ["']?(?!-)
      | ([Aa]uthorization):\ (?:Bearer|Basic|[Tt]oken)[ ]
    )""",
    re.VERBOSE,
)
_VALUE = re.compile(r"[^\s\"'`\\<>,;&()\[\]{}$]{4,}")

_remembered: frozenset[tuple[str, str]] = frozenset()
_remembering = threading.Lock()


def mask(text: str) -> str:
    """`text` with `****` for each known secret, and for what a URL or an option shows to be one."""
    return _current().mask(text)


def holds_secret(text: str) -> bool:
    return mask(text) != text


def is_plainly_secret(name: str, value: str) -> bool:
    """Whether a variable's name, or a login in its URL, says so. It is the same in any process."""
    has_login = any(url["login"] not in (None, "git") for url in _URL.finditer(value))
    return has_login or (_names_a_secret(name) and _is_distinctive(value) and value[0] != "/")


def mask_bytes(content: bytes) -> bytes:
    """As `mask`, for a program's output. What is not UTF-8 stays as it is."""
    return mask(content.decode("utf-8", "surrogateescape")).encode("utf-8", "surrogateescape")


def mask_values(document: Any) -> Any:
    """A copy of a JSON document with each string masked. Keys and numbers stay."""
    return _map_strings(document, _current().mask)


def remember(settings: object) -> None:
    """Look for secrets in a file's text, or in nested settings as if they were variables."""
    global _remembered
    with _remembering:
        _remembered = _remembered.union(_named_strings("", settings))


def known_urls() -> list[str]:
    """Those of the variables and of what was remembered, unmasked."""
    return sorted(_current().urls)


def _current() -> _Secrets:
    return _secrets_of(_remembered.union(os.environ.items()))


class _Secrets:
    def __init__(self, settings: Iterable[tuple[str, str]]) -> None:
        self.urls: set[str] = set()
        self._values: set[str] = set()  # masked wherever they are
        self._segments: set[str] = set()  # masked in the path of a URL
        self._paths: set[str] = set()  # of the indexes, which pip prints without their host
        for name, value in settings:
            self._learn(name, value)
        self._values = set(filter(_is_distinctive, self._values))
        spellings = {spelling for value in self._values for spelling in _spellings(value)}
        self._value_pattern = _any_of(map(_literal, sorted(spellings, key=len, reverse=True)))
        # Values are masked first, and one may be a part of a longer secret in a path.
        for parts in (self._segments, self._paths):
            parts |= {self._value_pattern.sub(MASK, part) for part in parts}
        paths = sorted(self._paths, key=len, reverse=True)
        self._path_pattern = _any_of(rf"(?<![\w/.~*-]){re.escape(p)}(?![\w.-])" for p in paths)

    def mask(self, text: str) -> str:
        text = self._value_pattern.sub(MASK, text)
        text = _URL.sub(self._mask_url, text)
        text = self._path_pattern.sub(lambda path: self._mask_path(path[0]), text)
        if "..." in text:
            text = re.sub(r"(?<![^\s.])([^\s.]+)\.\.\.([^\s.]*)", self._mask_shortened, text)
        return _mask_named_values(text)

    def _learn(self, name: str, value: str) -> None:
        if _names_a_secret(name) and not _is_file(value):
            self._values.update([value.strip(), *map(str.strip, value.splitlines())])
        self._values.update(found[0] for found in _named_values(value))
        if "://" not in value:
            if "@" in value and re.search("PROXY|INDEX", name.upper()):  # it needs no scheme
                self._learn_login(value.rpartition("@")[0])
            return
        # pip and uv expand these, so that a requirement's URL need not hold its secret.
        for url in _URL.finditer(value):
            if url["host"]:
                in_place = _EXPANDED.findall(f"{url['login']} {url['path']} {url['query']}")
                self._values.update(os.environ.get(variable, "") for variable in in_place)
        value = _EXPANDED.sub(lambda found: os.environ.get(found[1], ""), value)
        is_index = bool(_INDEX_NAME.search(_normalized(name)))
        for url in _URL.finditer(value):
            before = _BEFORE_URL.search(value[max(url.start() - 40, 0) : url.start()])
            assert before
            self.urls.add(before["scheme"] + url[0])
            if url["login"]:
                self._learn_login(url["login"])
            elif mistyped := _UNESCAPED_LOGIN.match(value, url.start()):
                self._learn_login(mistyped[1])
            for parameter in (url["query"] or "")[1:].split("&"):
                if is_index or _is_secret_parameter(parameter):
                    self._values.add(unquote(parameter.split("=", 1)[-1]))
            if not url["host"] or url["host"] in _PUBLIC_HOSTS:
                continue
            if is_index or before["option"] or _SECRET_NAME.search(_normalized(name)):
                self._learn_path(url["path"])
            elif before["requirement"]:
                self._learn_path(url["path"].rpartition("/")[0])

    def _learn_login(self, login: str) -> None:
        user, _, password = map(unquote, login.partition(":"))
        self._values.add(password)
        if _looks_random(user) or password in ("", "x", "x-oauth-basic"):
            self._values.add(user)
        pair = os.fsencode(f"{user}:{password}")
        self._values.add(base64.b64encode(pair).decode())  # as in an HTTP header

    def _learn_path(self, path: str) -> None:
        if segments := set(filter(_is_distinctive, map(unquote, path.split("/")))):
            self._segments |= segments
            self._paths.add(path.rstrip("/"))
            self._values.update(filter(_looks_random, segments))

    def _mask_url(self, url: re.Match[str]) -> str:
        login = ""
        if url["login"] is not None:
            login = "git@" if url["login"] == "git" else f"{MASK}@"
        path = self._mask_path(url["path"]) if url["host"] else url["path"]
        query = re.sub(r"[^?&]+", _mask_parameter, url["query"] or "")
        return f"://{login}{url['host']}{path}{query}"

    def _mask_shortened(self, around: re.Match[str]) -> str:
        """pytest leaves out the middle of a long value, which may cut a secret in two."""
        before, after = around.groups()
        for value in sorted(self._values | self._segments):
            for length in range(len(value), _SHORTEST - 1, -1):
                if before.endswith(value[:length]):
                    before = before[:-length] + MASK
                if after.startswith(value[-length:]):
                    after = MASK + after[length:]
        return f"{before}...{after}"

    def _mask_path(self, path: str) -> str:
        def mask_segment(segment: str) -> str:
            bare = segment.rstrip(".,:;)]")  # what a sentence puts after a URL
            if unquote(segment) in self._segments:
                return MASK
            return MASK + segment[len(bare) :] if unquote(bare) in self._segments else segment

        path = re.sub(r"^/t/[^/]+(?=/)", f"/t/{MASK}", path)  # conda's place for a token
        return "/".join(map(mask_segment, path.split("/")))


_secrets_of = lru_cache(maxsize=1)(_Secrets)


def _normalized(name: str) -> str:
    return re.sub(r"\W|(?<=[a-z])(?=[A-Z])", "_", name).upper()


@lru_cache(maxsize=1024)
def _names_a_secret(name: str) -> bool:
    name = _normalized(name)
    return bool(_SECRET_NAME.search(name)) and not _PUBLIC_NAME.search(name)


def _is_file(value: str) -> bool:
    """As in GOOGLE_APPLICATION_CREDENTIALS, which says where a secret is."""
    return os.path.isabs(value) and os.path.exists(value)


def _is_distinctive(value: str) -> bool:
    """Whether `value` can be masked anywhere, without garbling text that merely resembles it."""
    is_mixed = re.search(r"[A-Za-z]", value) and re.search(r"[^A-Za-z]", value)
    return len(value) >= (_SHORTEST if is_mixed else 8) and not _COMMON.fullmatch(value)


def _looks_random(value: str) -> bool:
    """Unlike a name, which has its digits and capitals at the ends of its words."""
    return len(value) >= 12 and len(re.findall(r"\d[A-Za-z]|[a-z][A-Z]", value)) >= 2


def _named_values(text: str) -> Iterator[re.Match[str]]:
    """The values in `text` that follow the name of a secret, in order."""
    for named in _NAMING.finditer(text):
        if _names_a_secret(named[named.lastindex or 0]):
            value = _VALUE.match(text, named.end())
            if value and not _COMMON.fullmatch(value[0]) and not _is_file(value[0]):
                yield value


def _mask_named_values(text: str) -> str:
    parts, done = [], 0
    for value in _named_values(text):
        if value.start() >= done:
            parts += [text[done : value.start()], MASK]
            done = value.end()
    return "".join([*parts, text[done:]])


def _is_secret_parameter(parameter: str) -> bool:
    name, _, value = parameter.partition("=")
    is_named = _names_a_secret(name) or _SECRET_PARAMETER.search(_normalized(name))
    return bool(value and is_named) or _looks_random(value or name)


def _mask_parameter(parameter: re.Match[str]) -> str:
    bare = parameter[0].rstrip(".,:;)]")
    if not _is_secret_parameter(bare):
        return parameter[0]
    name, equals, _ = bare.partition("=")
    return (f"{name}={MASK}" if equals else MASK) + parameter[0][len(bare) :]


def _spellings(value: str) -> Iterator[str]:
    """As it is, and as a URL, JSON, Python, XML and a shell escape it."""
    yield value
    yield quote(os.fsencode(value), safe="")
    yield quote(os.fsencode(value))
    yield quote_plus(os.fsencode(value))
    yield json.dumps(value)[1:-1]
    yield repr(value)[1:-1]
    in_xml = value.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    yield in_xml
    yield in_xml.replace('"', "&quot;")
    yield shlex.quote(f" {value}")[2:-1]


def _literal(value: str) -> str:
    """A short word or number counts only as a whole one."""
    if len(value) < 12 and (value.isalpha() or value.isdigit()):
        return rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])"
    return re.escape(value)


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(patterns) or r"\A(?!)")


def _named_strings(name: str, settings: object) -> Iterator[tuple[str, str]]:
    """Each string, with the keys that lead to it."""
    if isinstance(settings, str):
        yield name, settings
    elif isinstance(settings, Mapping):
        for key, value in settings.items():
            yield from _named_strings(f"{name}.{key}" if name else str(key), value)
    elif isinstance(settings, (list, tuple)):
        for value in settings:
            yield from _named_strings(name, value)


def _map_strings(document: Any, change: Callable[[str], str]) -> Any:
    if isinstance(document, str):
        return change(document)
    if isinstance(document, Mapping):
        return {key: _map_strings(value, change) for key, value in document.items()}
    if isinstance(document, (list, tuple)):
        return [_map_strings(value, change) for value in document]
    return document
