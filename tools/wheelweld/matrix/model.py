"""A matrix file, as read: nothing here has been generated or judged yet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from wheelweld.config.versions import Versions
from wheelweld.config.yamlfile import Node
from wheelweld.errors import UsageError, suggest
from wheelweld.matrix.keys import Values
from wheelweld.matrix.modes import Mode
from wheelweld.matrix.rules import Axes, BuiltinRule, Exclusion, Runner

MATRIX_FILE = Path("ci/test-matrix.yml")


@dataclass(frozen=True)
class Row:
    """A job that is written out. `values` is what it means; `written` keeps its own shape."""

    values: Values
    written: Mapping[str, object]
    place: Node


@dataclass(frozen=True)
class Block:
    """Axes to cover and rows that must be there. With no axes, the rows are all there is."""

    place: Node
    name: str = ""
    axes: Axes = field(default_factory=dict)
    every_combination: bool = False
    rows: Sequence[Row] = ()
    exclusions: Sequence[Exclusion] = ()
    spelled_out: Mapping[tuple[str, str], Node] = field(default_factory=dict)
    """Where each value of an axis stands, unless it comes from the versions file."""

    @property
    def varying(self) -> list[str]:
        return [key for key, values in self.axes.items() if len(values) > 1]


@dataclass(frozen=True)
class Matrix:
    file: Path
    versions: Versions | None
    workflows: Mapping[str, Sequence[Block]]
    builtin_rules: Sequence[BuiltinRule]
    exclusions: Sequence[Exclusion]
    runners: Sequence[Runner]
    runner_label: str
    modes: Mapping[str, Mode]

    def blocks(self, workflow: str) -> Sequence[Block]:
        if workflow not in self.workflows:
            raise UsageError(
                f"there is no workflow '{workflow}'",
                fix=suggest(workflow, self.workflows),
                file=self.file,
            )
        return self.workflows[workflow]

    def mode_of(self, name: str) -> Mode:
        """For planning. A row may name a mode that is not declared, and only `run` refuses it."""
        return self.modes.get(name, Mode())
