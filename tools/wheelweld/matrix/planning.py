"""From a workflow's blocks to its jobs, with every job judged and the coverage verified."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from wheelweld.errors import WheelweldError, combined
from wheelweld.matrix.builtin_rules import where_they_apply
from wheelweld.matrix.coverage import Coverage, measure_coverage
from wheelweld.matrix.jobs import Job, runner_label
from wheelweld.matrix.keys import (
    ABSENT,
    REQUIRED,
    Values,
    describe,
    natural_order,
    without_defaults,
)
from wheelweld.matrix.model import Block, Matrix, Row
from wheelweld.matrix.pairwise import cover_pairs
from wheelweld.matrix.rules import Axes, Fleet, Rule, faults
from wheelweld.matrix.size import (
    ANY_ROOM,
    MOST_JOBS,
    Room,
    require_few_axes,
    require_room_for_pairs,
    too_many,
)
from wheelweld.matrix.space import Space
from wheelweld.matrix.torch_variants import with_every_torch

# What rows are measured against where no axes are declared.
_USUAL_AXES = ("PLATFORM", "PY_VER", "CUDA_VER", "LOCAL_CTK")


@dataclass(frozen=True)
class Part:
    """How well one block's jobs cover its axes."""

    name: str
    jobs: int
    coverage: Coverage


@dataclass(frozen=True)
class Plan:
    jobs: Sequence[Job]
    parts: Sequence[Part]
    warnings: Sequence[str] = ()


def plan_workflow(matrix: Matrix, workflow: str, room: Room = ANY_ROOM) -> Plan:
    blocks = matrix.blocks(workflow)
    possible: list[Rule] = [*matrix.builtin_rules]
    if matrix.runners:
        possible.append(Fleet(matrix.runners))
    jobs: list[tuple[Job, Sequence[Rule]]] = []
    parts, errors = [], list(_duplicate_rows(blocks))
    for block in blocks:
        if not block.axes and not block.rows:
            continue
        rules = [*possible, *matrix.exclusions, *block.exclusions]
        try:
            made, coverage = (
                _generate(block, possible, rules, room.for_block(block))
                if block.axes
                else _list(block, rules)
            )
        except WheelweldError as error:
            errors.append(error)
        else:
            jobs += ((job, rules) for job in made)
            parts.append(Part(block.name, len(made), coverage))
    _refuse(errors)
    listed = distinct(with_every_torch(jobs, matrix))
    return Plan([replace(job, runner=runner_label(job, matrix)) for job in listed], parts)


def distinct(jobs: Iterable[Job]) -> list[Job]:
    """Each job once, although two blocks may ask for it."""
    by_id: dict[str, Job] = {}
    for job in jobs:
        first = by_id.setdefault(job.id, job)
        if without_defaults(first.values) != without_defaults(job.values):
            raise job.place.error(
                f"two different jobs, from here and line {first.place.line}, have the ID {job.id}",
                "rename the GPU, flavor or mode that reads like another key's value",
            )
    return list(by_id.values())


def _duplicate_rows(blocks: Sequence[Block]) -> Iterator[WheelweldError]:
    seen: dict[object, Row] = {}
    for block in blocks:
        for row in block.rows:
            # What a row leaves out comes from its block's axes, or else is the default.
            from_axes = {key: values for key, values in block.axes.items() if key not in row.values}
            meaning = frozenset([*without_defaults(row.values).items(), *from_axes.items()])
            if (first := seen.setdefault(meaning, row)) is not row:
                cause = f"this row is a duplicate of the one on line {first.place.line}"
                yield row.place.error(cause, "remove one")


def _list(block: Block, rules: Sequence[Rule]) -> tuple[list[Job], Coverage]:
    _refuse([error for row in block.rows for error in _row_errors(row, rules)])
    jobs = [Job(row.values, row.place, row.written) for row in block.rows]
    axes = {key: sorted({job[key] for job in jobs}, key=natural_order) for key in _USUAL_AXES}
    return jobs, measure_coverage([job.values for job in jobs], axes, axes, rules)


def _row_errors(row: Row, rules: Sequence[Rule]) -> list[WheelweldError]:
    if missing := [key for key in REQUIRED if key not in row.values]:
        return [row.place.error(f"the row lacks {' and '.join(missing)}", "add it")]
    return [_impossible(row, fault) for fault in faults(rules, row.values)]


def _impossible(row: Row, fault: str) -> WheelweldError:
    return row.place.error(fault, "change the row, or remove it")


def _generate(
    block: Block, possible: Sequence[Rule], rules: Sequence[Rule], most: int
) -> tuple[list[Job], Coverage]:
    require_few_axes(block)
    choices, applying = where_they_apply(block.axes)
    rules = [*rules, *applying]
    space = Space(choices, rules)
    by_pairs = not block.every_combination and len(block.varying) > 1
    if by_pairs:
        require_room_for_pairs(block, space, most)
    _refuse(list(_unusable_values(block, choices, [*possible, *applying])))
    if not space.allows(()):
        fault = _certain_fault(choices, rules)
        cause = "the rules allow no job on these axes" + (f": {fault}" if fault else "")
        raise block.place.error(cause, "change the axes, or loosen a rule")
    required = _spaces_of_rows(block, choices, rules)

    if not by_pairs:
        chosen = [next(choice.jobs()) for choice in required]
        chosen += [job for job in _every_job(block, space) if job not in chosen]
    elif not (chosen := cover_pairs(block.axes, space, required, most)):
        raise too_many(block, most)
    rows, rest = chosen[: len(required)], chosen[len(required) :]
    rest.sort(key=lambda job: [natural_order(job[key]) for key in choices])

    whole = {key: [ABSENT] for rule in rules for key in rule.keys} | choices
    coverage = measure_coverage(chosen, block.axes, whole, rules)
    _verify(block, chosen, coverage, rules)
    jobs = [Job(job, row.place, row.written) for job, row in zip(rows, block.rows, strict=True)]
    return jobs + [Job(job, block.place) for job in rest], coverage


def _unusable_values(
    block: Block, choices: Axes, rules: Sequence[Rule]
) -> Iterator[WheelweldError]:
    """A value that is spelled out and that no job can have is a mistake, not an exclusion."""
    space = Space(choices, rules)
    unusable = [setting for setting in block.spelled_out if not space.allows([setting])]
    causes = {
        (key, value): _certain_fault({**choices, key: [value]}, rules, key)
        for key, value in unusable
    }
    for setting, cause in causes.items():
        # One bad value can leave the others with no job, through no fault of theirs.
        if cause or not any(causes.values()):
            because = cause or "the other axes and the runners leave no room for it"
            message = f"no job can have {describe(dict([setting]))}: {because}"
            yield block.spelled_out[setting].error(message, "remove it, or change the other axes")


def _certain_fault(choices: Axes, rules: Sequence[Rule], key: str | None = None) -> str | None:
    """What one rule has against all of `choices`, by the example of the first."""
    for rule in rules:
        if (key is None or key in rule.keys) and not Space(choices, [rule]).allows(()):
            return faults([rule], {name: values[0] for name, values in choices.items()})[0]
    return None


def _spaces_of_rows(block: Block, choices: Axes, rules: Sequence[Rule]) -> list[Space]:
    """A row may leave keys to the axes, and may have values that the axes do not."""
    spaces, errors = [], []
    for row in block.rows:
        own = {**choices, **{key: [value] for key, value in row.values.items()}}
        spaces.append(Space(own, rules))
        if not spaces[-1].allows(()):
            fault = _certain_fault(own, rules) or "no values of the axes can complete this row"
            errors.append(_impossible(row, fault))
    _refuse(errors)
    return spaces


def _every_job(block: Block, space: Space) -> list[dict[str, str]]:
    jobs = list(islice(space.jobs(), MOST_JOBS + 1))
    if len(jobs) > MOST_JOBS:
        raise too_many(block, MOST_JOBS)
    return jobs


def _verify(
    block: Block, jobs: Sequence[Values], coverage: Coverage, rules: Sequence[Rule]
) -> None:
    problems = [fault for job in jobs for fault in faults(rules, job)]
    problems += [f"no job has {describe(pair)}" for pair in coverage.missing]
    if problems:
        raise block.place.error(
            f"the generated jobs failed their check: {problems[0]}",
            "this is a bug in wheelweld; please report it with this file",
        )


def _refuse(errors: Sequence[WheelweldError]) -> None:
    if errors:
        raise combined(errors)
