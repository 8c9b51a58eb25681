"""Having a workflow test each release of torch that the versions file lists."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from merge_wheels import Variant
from wheelweld.matrix.jobs import Job
from wheelweld.matrix.model import Matrix
from wheelweld.matrix.rules import Rule, faults


def with_every_torch(ruled: Sequence[tuple[Job, Sequence[Rule]]], matrix: Matrix) -> list[Job]:
    """The jobs, each given with its rules, so that they test each variant on each platform.

    Generated jobs that say nothing of torch take the releases in turn. A release that is then
    left over gets a copy of a job. Jobs that run other projects' suites do not count.
    """
    jobs = [job for job, _ in ruled]
    listed = {cuda.major: cuda.torch for cuda in matrix.versions.cuda} if matrix.versions else {}
    groups = defaultdict(list)
    for place, job in enumerate(jobs):
        if listed.get(job.variant.major) and not matrix.mode_of(job["MODE"]).suites:
            groups[job["PLATFORM"], job.variant.major].append(place)

    def beside(place: int, release: str) -> Job | None:
        job, rules = ruled[place]
        values = {key: value for key, value in job.values.items() if key != "TORCH_CUDA"}
        values["TORCH_VER"] = release
        written = {key: value for key, value in job.written.items() if "TORCH_" not in key}
        return None if faults(rules, values) else replace(job, values=values, written=written)

    for (_, major), places in groups.items():
        turn = list(reversed(listed[major]))
        for place in places:
            if jobs[place].written or "TORCH_VER" in jobs[place].values:
                continue
            if given := next(filter(None, (beside(place, release) for release in turn)), None):
                jobs[place] = given
                turn.append(turn.pop(turn.index(given["TORCH_VER"])))
        on_gpu_builds = (jobs[place] for place in places if jobs[place]["TORCH_CUDA"] != "cpu")
        tested = {Variant.for_torch(major, job["TORCH_VER"]) for job in on_gpu_builds}
        for release in listed[major]:
            if Variant.for_torch(major, release) not in tested:
                jobs += list(filter(None, (beside(place, release) for place in places)))[:1]
    return jobs
