"""A build fits in memory, and a compiler that is killed is reported as that."""

import shutil
import threading
from types import SimpleNamespace

import pytest

from support.projects import edit, write
from wheelweld.building import job_slots
from wheelweld.building.diagnosis import build_failure
from wheelweld.config.project import load_package
from wheelweld.environments.resources import available_memory

GIB = 2**30


@pytest.mark.parametrize(
    ("asked_for", "free", "variables", "settings", "slots"),
    [
        (None, 64, {}, "", (8, 8)),
        (None, 6.5, {}, "", (6, 2)),
        (None, 0.2, {}, "", (1, 1)),
        (12, 0.2, {}, "", (12, 12)),
        (12, 64, {"MAX_JOBS": "3", "CMAKE_BUILD_PARALLEL_LEVEL": "5"}, "", (3, 3)),
        (None, 64, {"MAX_JOBS": "auto", "CMAKE_BUILD_PARALLEL_LEVEL": "0"}, "", (8, 8)),
        (None, 64, {}, "cu12.environment.MAX_JOBS = 2", (2, 2)),
    ],
)
def test_the_slots_without_kernels_and_with(
    tmp_path, monkeypatch, asked_for, free, variables, settings, slots
):
    monkeypatch.setattr(job_slots.os, "environ", variables)
    monkeypatch.setattr(job_slots, "usable_cores", lambda: 8)
    monkeypatch.setattr(job_slots, "available_memory", lambda: int(free * GIB))
    package = load_package(write(tmp_path, {"pyproject.toml": f"[tool.wheelweld]\n{settings}"}))
    pool = job_slots.JobSlots(asked_for, tmp_path, job_slots.Progress())
    assert tuple(len(pool.of(package, has_kernels=has)) for has in (False, True)) == slots


def test_no_more_builds_run_than_the_next_has_slots(tmp_path):
    pool, started = job_slots.JobSlots(4, tmp_path, job_slots.Progress()), threading.Event()

    def build():
        with pool.turn(2):
            started.set()

    with pool.turn(4), pool.turn(4):
        threading.Thread(target=build).start()
        assert not started.wait(0.1)
    assert started.wait(60)


@pytest.mark.parametrize(
    ("files", "free"),
    [
        ({}, 16),
        (
            {
                "proc/self/cgroup": "0::/job/step\n",
                "sys/fs/cgroup/job/step/memory.max": "max\n",
                "sys/fs/cgroup/job/memory.max": f"{4 * GIB}\n",
                "sys/fs/cgroup/job/memory.stat": f"anon {GIB}\nfile {3 * GIB}\n",
            },
            3,
        ),
        (
            {
                "proc/self/cgroup": "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1\n",
                "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{2 * GIB}\n",
                "sys/fs/cgroup/memory/memory.stat": "rss 7\ntotal_rss 0\n",
            },
            2,
        ),
    ],
    ids=["no limit", "cgroup v2", "cgroup v1"],
)
def test_a_containers_limit_counts(tmp_path, files, free):
    write(tmp_path, {"proc/meminfo": f"MemFree: 1 kB\nMemAvailable:   {16 * 2**20} kB\n", **files})
    assert available_memory(tmp_path) == free * GIB


@pytest.mark.parametrize(
    "line",
    [
        "g++: fatal error: Killed signal terminated program cc1plus",
        "nvcc error   : 'cicc' died due to signal 9 (Kill signal)",
        "clang: error: unable to execute command: Killed",
        "collect2: fatal error: ld terminated with signal 9 [Killed]",
        "cc1plus: out of memory allocating 65536 bytes",
        "Killed",
    ],
)
def test_the_tools_own_reports_where_nothing_observes(tmp_path, line):
    request = SimpleNamespace(label="demo", job_slots=range(8))
    output = f"[3/9] Building\n{line}\nTraceback (most recent call last):\n"
    error = build_failure(request, output, tmp_path / "log", tmp_path)
    assert f"a compiler was killed or ran out of memory:\n      {line}" in str(error)
    assert "`-j 4`" in error.fix
    assert (error.may_be_due_to_hooks, error.may_lack_a_file) == (False, False)


@pytest.mark.tier("slow")
def test_a_killed_compiler_stops_a_build_that_would_go_on_without(wheelweld, c_project, tmp_path):
    shutil.copy(shutil.which("sh"), tmp_path / "cc1")
    wrapper = f'-wrapper", "{tmp_path}/cc1,-c,kill -9 $$'
    edit(c_project / "setup.py", '"])', f'"], optional=True, extra_compile_args=["{wrapper}"])')
    said = wheelweld.refusal(c_project, "-j2")
    assert "cc1 got SIGKILL" in said
    assert "fix: run fewer than 2 jobs at once" in said
