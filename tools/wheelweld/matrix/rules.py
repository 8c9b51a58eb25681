"""The three kinds of rule that a job must keep.

Each can be asked in two ways. `fault` judges values, and the verifier uses only that. `boxes` lists
what is allowed, and the generator uses only that. A slip in either shows up as a disagreement.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Protocol

from wheelweld.matrix.keys import ABSENT, Values, describe, or_default

Axes = Mapping[str, Sequence[str]]
Box = Mapping[str, Collection[str]]
"""All the jobs that have one of the given values under each of the given keys."""


class Rule(Protocol):
    @property
    def keys(self) -> Sequence[str]: ...

    def fault(self, values: Values) -> str | None:
        """Why no job can have these values. A key that is missing is not decided yet."""

    def boxes(self, axes: Axes) -> Iterator[Box]:
        """Boxes that together hold the allowed jobs of `axes`, which has all of `keys`."""


@dataclass(frozen=True)
class BuiltinRule:
    """A function of two or three keys that says what is wrong, if anything."""

    keys: Sequence[str]
    judge: Callable[..., str | None]

    def fault(self, values: Values) -> str | None:
        if all(key in values for key in self.keys):
            return self.judge(*(values[key] for key in self.keys))
        return None

    def boxes(self, axes: Axes) -> Iterator[Box]:
        *first, last = self.keys
        for start in product(*(axes[key] for key in first)):
            ends = [value for value in axes[last] if self.judge(*start, value) is None]
            yield {key: [value] for key, value in zip(first, start, strict=True)} | {last: ends}


@dataclass(frozen=True)
class Exclusion:
    """Jobs that the file rules out."""

    matching: Box
    reason: str
    line: int

    @property
    def keys(self) -> Sequence[str]:
        return list(self.matching)

    def fault(self, values: Values) -> str | None:
        if all(key in values and self._matches(key, values[key]) for key in self.matching):
            return f"line {self.line} excludes this job: {self.reason}"
        return None

    def boxes(self, axes: Axes) -> Iterator[Box]:
        for key in self.matching:
            yield {key: [value for value in axes[key] if not self._matches(key, value)]}

    def _matches(self, key: str, value: str) -> bool:
        return _among(or_default(key, value), self.matching[key], key)


@dataclass(frozen=True)
class Runner:
    """A kind of machine that exists. `label` overrides the file's template."""

    offers: Box
    label: str | None = None

    def can_take(self, values: Values) -> bool:
        return all(self.has(key, values[key]) for key in MACHINE_KEYS if key in values)

    def has(self, key: str, value: str) -> bool:
        if key == "DRIVER_MODE" and (value == ABSENT or key not in self.offers):
            return True
        offered = self.offers.get(key, [or_default(key, ABSENT)])
        value = or_default(key, value)
        return value in offered or (key == "DRIVER" and runner_driver(value) in offered)


MACHINE_KEYS = ("PLATFORM", "GPU", "GPU_COUNT", "DRIVER", "DRIVER_MODE", "FLAVOR")


@dataclass(frozen=True)
class Fleet:
    """A job with a GPU must fit one of the runners."""

    runners: Sequence[Runner]
    keys: Sequence[str] = MACHINE_KEYS

    def fault(self, values: Values) -> str | None:
        if not values.get("GPU") or any(runner.can_take(values) for runner in self.runners):
            return None
        return f"no runner has {describe({k: values[k] for k in self.keys if values.get(k)})}"

    def boxes(self, axes: Axes) -> Iterator[Box]:
        yield {"GPU": [ABSENT]}
        for runner in self.runners:
            yield {key: [v for v in axes[key] if runner.has(key, v)] for key in self.keys}


def runner_driver(driver: str) -> str:
    """A version that no runner offers goes to the `latest` one, as in cuda-python.

    A step of the workflow must install it there: `wheelweld run` only checks that one has.
    """
    return "latest" if driver[:1].isdigit() else driver


def faults(rules: Iterable[Rule], job: Values) -> list[str]:
    """Everything that is wrong with a whole job."""
    found = (rule.fault({key: job.get(key, ABSENT) for key in rule.keys}) for rule in rules)
    return [fault for fault in found if fault]


def _among(value: str, wanted: Collection[str], key: str) -> bool:
    if key in ("CUDA_VER", "TORCH_VER", "NUMBA_CUDA", "DRIVER"):
        return any(value == start or value.startswith(f"{start}.") for start in wanted)
    return value in wanted
