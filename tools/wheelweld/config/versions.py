"""ci/versions.yml: the CUDA majors, Pythons and platforms that are built."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from merge_wheels import Variant
from wheelweld.config import yamlfile
from wheelweld.config.architectures import Architecture, read_architectures
from wheelweld.config.platforms import PLATFORMS
from wheelweld.config.yamlfile import Node
from wheelweld.errors import UsageError, suggest

VERSIONS_FILE = Path("ci/versions.yml")

_RELEASE = re.compile(r"\d+\.\d+(\.\d+){0,2}", re.ASCII)
_PYTHON = re.compile(r"3\.\d\d+t?", re.ASCII)
_TOP_KEYS = ("cuda", "python", "platforms")
_OPTIONAL_KEYS = ("bindings-floor", "architectures", "torch")
_MAJOR_KEYS = ("toolkit", *_OPTIONAL_KEYS)
_BUILD_KEYS = ("build", "prev_build")


@dataclass(frozen=True)
class Cuda:
    """One major to build for. With no `floor`, the floor is the minor built against."""

    major: int
    toolkit: str
    floor: str | None = None
    architectures: tuple[Architecture, ...] = ()  # none for the toolkit's default
    # The releases to build against, oldest first. No cache key of a build has the whole list.
    torch: tuple[str, ...] = field(default=(), repr=False)

    @property
    def variant(self) -> Variant:
        return Variant(self.major)

    @property
    def torch_variants(self) -> list[Variant]:
        """Those of a package that uses torch's C++ ABI, if any release is listed."""
        return [Variant.for_torch(self.major, release) for release in self.torch]

    def torch_requirement(self, variant: Variant) -> str:
        """The patch that is listed for its release, or else any."""
        listed = dict(zip(self.torch_variants, self.torch, strict=True))
        release = listed.get(variant, variant.torch_release)
        return f"torch=={release}" if release.count(".") > 1 else f"torch=={release}.*"

    @property
    def minor_release(self) -> str:
        """The toolkit's X.Y, which is also that of the bindings that go with it."""
        return ".".join(self.toolkit.split(".")[:2])

    @property
    def bindings_floor(self) -> str:
        return self.floor or f"{self.minor_release}.0"


@dataclass(frozen=True)
class Versions:
    cuda: tuple[Cuda, ...] = (Cuda(12, "12.9.1"), Cuda(13, "13.5.1"))
    pythons: tuple[str, ...] = ("3.11", "3.12", "3.13", "3.14")
    platforms: tuple[str, ...] = tuple(PLATFORMS)
    file: Path | None = None
    states_pythons: bool = False

    def select(self, wanted: Sequence[str]) -> tuple[Cuda, ...]:
        """The majors that `--cuda X` and `--cuda X.Y` ask for; all of them if none does.

        A label such as `cu12torch2.10` asks for its major, with no other torch than those named.
        """
        known = {cuda.major: cuda for cuda in self.cuda}
        chosen: dict[int, Cuda] = {}
        labels = {text: v for text in wanted if (v := Variant.parse(text)) and v.major in known}
        for text in (text for text in wanted if text not in labels):
            if text in map(str, known):
                cuda = known[int(text)]
            elif _RELEASE.fullmatch(text):
                major = Version(text).major
                listed = known.get(major, Cuda(major, text))
                same = text == listed.minor_release
                cuda = listed if same else replace(listed, toolkit=text)
            else:
                raise UsageError(
                    f"unknown CUDA version '{text}'",
                    fix=f"give one of the majors {', '.join(map(str, known))}, or a toolkit X.Y",
                )
            if chosen.setdefault(cuda.major, cuda) != cuda:
                raise UsageError(
                    f"CUDA {chosen[cuda.major].toolkit} and {text} are the same major",
                    fix="a wheel holds one build of each major: choose one",
                )
        for major in {variant.major for variant in labels.values()}:
            cuda = chosen.setdefault(major, known[major])
            listed_torch = dict(zip(cuda.torch_variants, cuda.torch, strict=True))
            named = sorted({v for v in labels.values() if v.major == major and v.torch})
            torch = tuple(listed_torch.get(v, v.torch_release) for v in named)
            chosen[major] = replace(cuda, torch=torch or cuda.torch)
        return tuple(chosen[major] for major in sorted(chosen)) or self.cuda


def admits_python(requires_python: SpecifierSet, python: str) -> bool:
    """`>=3.11.4` admits 3.11 and 3.11t, and so does `<=3.11`."""
    return any(f"{python.removesuffix('t')}.{patch}" in requires_python for patch in (0, 99))


def load_versions(path: Path) -> Versions:
    root = yamlfile.load(path)
    section = root.mapping().get("cuda")
    if section and any(get_close_matches(key, _BUILD_KEYS) for key in section.mapping()):
        top = _among_foreign_keys(root, _TOP_KEYS)
        majors = _read_build_and_previous(section)
    else:
        top = root.mapping(known=_TOP_KEYS)
        majors = list(Versions.cuda)
        if section:
            majors = [_read_major(key, entry) for key, entry in section.mapping().items()]
    if not majors:
        raise top["cuda"].error("no CUDA major is listed", "add one, as in `13: {toolkit: 13.0.2}`")
    return Versions(
        cuda=tuple(sorted(majors, key=lambda cuda: cuda.major)),
        pythons=_read_list(top.get("python"), _read_python) or Versions.pythons,
        platforms=_read_list(top.get("platforms"), _read_platform) or Versions.platforms,
        file=path,
        states_pythons="python" in top,
    )


def _read_major(key: str, entry: Node) -> Cuda:
    if not re.fullmatch(r"[1-9]\d*", key, re.ASCII):
        raise entry.error(f"'{key}' is not a CUDA major", "use the number alone, such as 13")
    return _read_cuda(int(key), entry.mapping(known=_MAJOR_KEYS, required=["toolkit"]))


def _read_cuda(major: int, fields: dict[str, Node]) -> Cuda:
    listed = fields.pop("architectures", None)
    architectures = read_architectures(listed) if listed else ()
    torch = _read_torch(major, fields.pop("torch", None))
    releases = {name: _read_release(node) for name, node in fields.items()}
    for name, release in releases.items():
        if Version(release).major != major:
            raise fields[name].error(f"{name} {release} does not belong to CUDA {major}")
    cuda = Cuda(major, releases["toolkit"], releases.get("bindings-floor"), architectures, torch)
    if Version(cuda.bindings_floor).minor > Version(cuda.toolkit).minor:
        raise fields["bindings-floor"].error(
            f"bindings-floor {cuda.floor} is of a later minor than toolkit {cuda.toolkit}",
            "lower the floor or raise the toolkit",
        )
    return cuda


def _read_torch(major: int, node: Node | None) -> tuple[str, ...]:
    by_variant: dict[Variant, str] = {}
    for release in _read_list(node, _read_release):
        if (first := by_variant.setdefault(Variant.for_torch(major, release), release)) != release:
            assert node
            raise node.error(
                f"torch {first} and {release} are one release",
                "remove one: the patches of a release share a build",
            )
    return tuple(by_variant[variant] for variant in sorted(by_variant))


def _read_build_and_previous(section: Node) -> list[Cuda]:
    """The shape that cuda-python and CuPy use."""
    majors: dict[int, Cuda] = {}
    for entry in _among_foreign_keys(section, _BUILD_KEYS).values():
        fields = _among_foreign_keys(entry, ["version", *_OPTIONAL_KEYS])
        entry.mapping(required=["version"])
        fields["toolkit"] = fields.pop("version")
        major = Version(_read_release(fields["toolkit"])).major
        if major in majors:
            raise entry.error(f"build and prev_build are both CUDA {major}")
        majors[major] = _read_cuda(major, fields)
    return list(majors.values())


def _among_foreign_keys(node: Node, ours: Sequence[str]) -> dict[str, Node]:
    """Our keys in a file that other tools read too. Only a near miss is a misspelling."""
    entries = node.mapping()
    for key, value in entries.items():
        if key not in ours and (key.isdigit() or get_close_matches(key.lower(), ours, cutoff=0.75)):
            raise value.error(f"unknown key '{key}'", suggest(key, ours))
    return {key: value for key, value in entries.items() if key in ours}


def _read_release(node: Node) -> str:
    if not _RELEASE.fullmatch(node.text()):
        raise node.error(f"'{node.text()}' is not a version", "write it as X.Y or X.Y.Z")
    return str(Version(node.text()))


def _read_list(node: Node | None, read: Callable[[Node], str]) -> tuple[str, ...]:
    if node is None:
        return ()
    values: list[str] = []
    for item in node.items():
        if (value := read(item)) in values:
            raise item.error(f"{value} is listed twice", "remove one")
        values.append(value)
    if not values:
        raise node.error("the list is empty", "fill it, or remove its key to get the default")
    return tuple(values)


def _read_python(node: Node) -> str:
    if not _PYTHON.fullmatch(node.text()):
        raise node.error(f"'{node.text()}' is not a Python version", "write it as 3.13 or 3.14t")
    return node.text()


def _read_platform(node: Node) -> str:
    name = node.text().lower()
    if name not in PLATFORMS:
        raise node.error(f"unknown platform '{node.text()}'", suggest(name, PLATFORMS))
    return name
