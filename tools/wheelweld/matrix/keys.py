"""The keys of a job: what each may hold, how it is spelled, and what leaving it out means."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from wheelweld.config.platforms import PLATFORMS

Values = Mapping[str, str]

ABSENT = ""
"""The value of a key that a job does not have. A file spells it `none`."""

ENV_PREFIX = "ENV."
PER_THREAD_VARIABLE = "CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM"


@dataclass(frozen=True)
class Key:
    pattern: str
    expected: str
    default: str = ABSENT
    synonyms: Mapping[str, str] = field(default_factory=dict)
    upper_case: bool = False

    def normalise(self, text: str) -> str | None:
        """The one spelling of `text`, or None if this key cannot hold it."""
        text = text.strip()
        text = self.synonyms.get(text.lower(), text.upper() if self.upper_case else text.lower())
        return text if re.fullmatch(self.pattern, text, re.ASCII) else None


_NONE = {"none": ABSENT}
SWITCH = dict.fromkeys(("true", "yes", "on"), "1") | dict.fromkeys(("false", "no", "off"), "0")
_NAME = r"[a-z0-9][a-z0-9._-]*"
_RELEASE = r"\d+\.\d+(\.\d+)?"
_OPTIONAL = "a version such as {}, latest or none"

KEYS = {
    "PLATFORM": Key("|".join(PLATFORMS), ", ".join(PLATFORMS)),
    "OS": Key("linux|windows", "linux or windows"),
    "ARCH": Key(
        "amd64|arm64",
        "amd64 or arm64",
        synonyms={"x86_64": "amd64", "x64": "amd64", "aarch64": "arm64"},
    ),
    "PY_VER": Key(r"3\.\d+t?", "a version such as 3.12 or 3.14t"),
    "CUDA_VER": Key(_RELEASE, "a version such as 13.0.2"),
    "LOCAL_CTK": Key(
        "0|1",
        "1 (a local toolkit) or 0 (the toolkit's wheels)",
        default="0",
        synonyms=SWITCH | {"local": "1", "wheels": "0"},
    ),
    "GPU": Key(f"({_NAME})?", "a model such as l4, or none", synonyms=_NONE),
    "GPU_COUNT": Key(r"[1-9]\d*", "a whole number above 0", default="1"),
    "DRIVER": Key(
        r"latest|earliest|\d+(\.\d+)*",
        "latest, earliest or a version such as 580.65.06",
        default="latest",
    ),
    "DRIVER_MODE": Key(
        "(TCC|WDDM|MCDM)?", "TCC, WDDM, MCDM or none", synonyms=_NONE, upper_case=True
    ),
    "FLAVOR": Key(f"({_NAME})?", "a name such as wsl, or none", synonyms=_NONE),
    "MODE": Key(_NAME, "a name of letters, digits, dots and dashes", default="standard"),
    "TORCH_VER": Key(f"({_RELEASE}|latest)?", _OPTIONAL.format("2.9.1"), synonyms=_NONE),
    "TORCH_CUDA": Key(r"cpu|cu\d{3}", "cpu or a build such as cu130"),
    "NUMBA_CUDA": Key(f"({_RELEASE}|latest)?", _OPTIONAL.format("0.30.4"), synonyms=_NONE),
    "BINDINGS": Key("minor|floor|newest", "minor, floor or newest", default="minor"),
    "PER_THREAD_STREAM": Key("0|1", "0 or 1", default="0", synonyms=SWITCH),
}

# cuda-python's rows keep these under ENV.
ENV_ALIASES = {
    "ENV.MODE": "MODE",
    "ENV.TORCH_VER": "TORCH_VER",
    "ENV.TORCH_CUDA": "TORCH_CUDA",
    ENV_PREFIX + PER_THREAD_VARIABLE: "PER_THREAD_STREAM",
}

REQUIRED = ("PLATFORM", "PY_VER", "CUDA_VER")


def or_default(key: str, value: str) -> str:
    return value or (KEYS[key].default if key in KEYS else ABSENT)


def without_defaults(values: Values) -> dict[str, str]:
    """What tells a job from the others: `GPU_COUNT: 1` says no more than leaving it out."""
    return {k: v for k, v in values.items() if v not in (ABSENT, or_default(k, ABSENT))}


def key_order(key: str) -> tuple[int, str]:
    return (list(KEYS).index(key) if key in KEYS else len(KEYS), key)


def natural_order(text: str) -> list[tuple[int, str]]:
    """Sorts 3.9 before 3.10."""
    parts = re.findall(r"([0-9]+)|([^0-9]+)", text)
    return [(int(digits), digits) if digits else (-1, rest) for digits, rest in parts]


def major_of(version: str) -> int:
    return int(version.partition(".")[0])


def describe(values: Values) -> str:
    return ", ".join(f"{key}={value or 'none'}" for key, value in values.items())
