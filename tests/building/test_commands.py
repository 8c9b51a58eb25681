"""Under any backend, an edit runs again the programs that it reaches, and no others."""

import random
import re

import pytest

from support.git import commit_all
from support.projects import Wheelweld, edit, why_the_backend_ran, write
from support.steps import Steps

slow = pytest.mark.tier("slow")

NOT_CONFIGURED = [
    "demo/module.c",
    "demo/number.h",
    "demo/__init__.py",
    "archive.c",
    "generated.txt",
]


@pytest.mark.parametrize(
    ("line", "can_run_alone"),
    [
        ("cp in out", True),
        ("sh -c 'cat in | tr a b > out'", True),
        ("cp in out 2>&1 | cat", True),  # as under ninja
        ("said=$(cp -v in out)", False),
        ("echo | cp in out", False),
        ("cp in out > log 2>&1", False),
        ("cp in out 3< /dev/null", False),
        ("sh -c 'cp in out; exit 1'", False),
        ("cat in", False),
    ],
)
def test_a_command_runs_alone_only_if_files_are_all_that_passes(tmp_path, line, can_run_alone):
    steps = Steps(tmp_path / "slot")
    write(steps.source, {"in": "a"})
    code = f"os.dup2(1, 2); os.execvp('sh', ['sh', '-c', {f'{line}; :'!r}])"

    commands = steps.python(code).commands

    (reader,) = (c for c in commands if str(steps.source / "in") in c.seen.read)
    assert bool(reader.line) == can_run_alone


def test_a_program_with_a_step_below_it_is_part_of_the_backend(tmp_path):
    steps = Steps(tmp_path / "slot")
    write(steps.source, {"in": "a", "a.c": "int a;"})

    journal = steps.shell("sh -c 'read x < in; gcc -c a.c; cp a.o b.o; :'; :")

    assert [list(command.seen.written) for command in journal.commands] == [[f"{steps.source}/b.o"]]
    assert f"{steps.source}/in" in journal.uses(with_commands=False)


@slow
@pytest.mark.seeded
@pytest.mark.parametrize("backend", ["cmake", "meson"])
def test_random_edits_need_no_backend_and_give_the_bytes_of_a_clean_build(
    sample, tmp_path, backend, seed
):
    project = sample("many-stages", f"overlays/many-stages-{backend}")
    commit_all(project)
    wheelweld, chance = Wheelweld(tmp_path / "patched"), random.Random(seed)
    wheelweld.build(project, "--dev")

    def change(*names):
        for file in (project / name for name in names):
            file.write_text(re.sub(r"\d{4}", str(chance.randrange(1000, 9999)), file.read_text()))
        return wheelweld.build(project, "--dev")

    saves = [[name] for name in NOT_CONFIGURED] + [chance.sample(NOT_CONFIGURED, 3)]
    for saved in chance.sample(saves, len(saves)):
        built = change(*saved)
        assert not why_the_backend_ran(wheelweld), saved
        numbers = [int(re.search(r"\d{4}", (project / n).read_text())[0]) for n in NOT_CONFIGURED]
        expression = "[*demo.module.value[:2], demo.value, *demo.module.value[:1:-1]]"
        assert built.evaluate(expression, "demo.module") == numbers, saved
    clean = Wheelweld(tmp_path / "clean").build(project, "--dev")
    assert built.members() == clean.members()
    assert built.wheel.read_bytes() == clean.wheel.read_bytes()

    assert change("configured.txt").compiled == 2
    assert why_the_backend_ran(wheelweld)


@slow
def test_a_source_whose_size_cmake_asks_for_is_an_input_of_the_configuration(wheelweld, sample):
    project = sample("many-stages", "overlays/many-stages-cmake")
    asking = "file(SIZE ${CMAKE_SOURCE_DIR}/archive.c size)\nadd_compile_definitions(SIZE=${size})"
    edit(project / "CMakeLists.txt", "add_library(archive", f"{asking}\nadd_library(archive")
    edit(project / "archive.c", "1000", "SIZE")
    wheelweld.build(project, "--dev")
    edit(project / "archive.c", "SIZE", "SIZE ")

    value = wheelweld.build(project, "--dev").evaluate("demo.module.value[3]", "demo.module")

    assert value == (project / "archive.c").stat().st_size


@pytest.mark.parametrize("is_the_packages_own", [False, True])
def test_packing_is_explained_unless_the_packages_own_code_has_the_bytes(
    tmp_path, is_the_packages_own
):
    steps = Steps(tmp_path / "slot")
    steps.settings = steps.settings._replace(patch_cython_and_setuptools=True)
    folder = steps.source if is_the_packages_own else tmp_path / "library"
    script = """
        import zipfile

        with zipfile.ZipFile("a.whl", "w") as wheel, open("a.txt", "rb") as file:
            wheel.writestr(zipfile.ZipInfo("pkg/a.txt"), file.read())
        """
    write(folder, {"packing.py": script})
    write(steps.source, {"a.txt": ""})

    journal = steps.python(f"sys.path.append({str(folder)!r}); import packing")

    packed = [(path, name) for path, _, name, *_ in journal.entries["packed"]]
    assert packed == ([] if is_the_packages_own else [(f"{steps.source}/a.txt", "pkg/a.txt")])
