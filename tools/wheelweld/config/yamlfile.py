"""YAML as its author wrote it: scalars stay text (3.10 is not 3.1) and know their line."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from wheelweld import secrets
from wheelweld.config.text import odd_space_error, read_text, refuse_code_fence, with_plain_spaces
from wheelweld.errors import WheelweldError, suggest

_MERGE_TAG = "tag:yaml.org,2002:merge"
_NULL_TAG = "tag:yaml.org,2002:null"


@dataclass(frozen=True)
class Node:
    """One value in a YAML file. A value under a key is reported at its key's line."""

    file: Path
    line: int
    _node: yaml.Node
    _name: str = "the file"
    _parents: tuple[yaml.Node, ...] = ()

    @property
    def is_mapping(self) -> bool:
        return isinstance(self._node, yaml.MappingNode)

    @property
    def is_list(self) -> bool:
        return isinstance(self._node, yaml.SequenceNode)

    @property
    def is_empty(self) -> bool:
        return bool(self._node.tag == _NULL_TAG)

    def error(self, cause: str, fix: str = "") -> WheelweldError:
        return WheelweldError(cause, fix=fix, file=self.file, line=self.line)

    def text(self) -> str:
        if self.is_empty:
            raise self.error(f"{self._name} has no value")
        if not isinstance(self._node, yaml.ScalarNode):
            raise self.error(f"{self._name} must be a single value")
        return str(self._node.value).strip()

    def items(self) -> list["Node"]:
        """The entries of a list. A single value counts as a list of one."""
        if self.is_empty:
            return []
        if self.is_mapping:
            raise self.error(f"{self._name} must be a list")
        if not self.is_list:
            return [self]
        return [self._child(item, item, f"an entry of {self._name}") for item in self._node.value]

    def mapping(
        self, known: Collection[str] | None = None, required: Collection[str] = ()
    ) -> dict[str, "Node"]:
        """The values by key, in file order, with `<<` merged in."""
        if not self.is_mapping and not self.is_empty:
            raise self.error(f"{self._name} must be a mapping of keys to values")
        inherited: dict[str, Node] = {}
        own: dict[str, Node] = {}
        pairs = self._node.value if self.is_mapping else []
        for key_node, value_node in pairs:
            key = self._child(key_node, key_node, "a key").text()
            value = self._child(value_node, key_node, f"'{key}'")
            if key_node.tag == _MERGE_TAG:
                sources = value.items() if value.is_list else [value]
                for source in sources:
                    inherited = source.mapping() | inherited
            elif key in own:
                raise value.error(
                    f"duplicate key '{key}', first given on line {own[key].line}",
                    "remove or rename one of them",
                )
            else:
                own[key] = value
        entries = inherited | own
        for key, value in entries.items():
            if known is not None and key not in known:
                raise value.error(f"unknown key '{key}'", suggest(key, known))
        for key in required:
            if key not in entries:
                raise self.error(f"{self._name} lacks the key '{key}'", "add it")
        return entries

    def _child(self, node: yaml.Node, place: yaml.Node, name: str) -> "Node":
        parents = (*self._parents, self._node)
        if node in parents:
            raise self.error(f"{name} contains itself through an alias")
        return Node(self.file, place.start_mark.line + 1, node, name, parents)


def load(path: Path) -> Node:
    text = read_text(path)
    secrets.remember(text)
    if (plain := with_plain_spaces(text)) != text and _outline(plain) not in (None, _outline(text)):
        raise odd_space_error(path, text)
    try:
        root = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        refuse_code_fence(path, text)
        cause = " ".join(filter(None, (error.context, error.problem)))
        line = error.problem_mark.line + 1 if error.problem_mark else None
        fix = "YAML takes no tab here: write spaces" if "'\\t'" in cause else ""
        raise WheelweldError(f"not valid YAML: {cause}", fix=fix, file=path, line=line) from error
    except yaml.YAMLError as error:
        raise WheelweldError(f"not valid YAML: {error}", file=path) from error
    if root is None:
        raise WheelweldError("the file is empty", file=path)
    return Node(path, root.start_mark.line + 1, root)


def items_of(fields: Mapping[str, Node], key: str) -> list[Node]:
    """The list under an optional key."""
    return fields[key].items() if key in fields else []


def mapping_of(fields: Mapping[str, Node], key: str) -> dict[str, Node]:
    """The mapping under an optional key."""
    return fields[key].mapping() if key in fields else {}


def _outline(text: str) -> list[tuple[type, list[str]]] | None:
    """What `text` says, apart from spacing within values. `None` if it is not YAML."""
    try:
        events = yaml.parse(text, Loader=yaml.SafeLoader)
        return [(type(event), getattr(event, "value", "").split()) for event in events]
    except yaml.YAMLError:
        return None
