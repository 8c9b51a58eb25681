"""A compiler call is a cache hit only if nothing that it depends on has changed."""

import shutil
import subprocess

import pytest

from support.projects import static_library, write
from support.steps import Steps

MAIN = "int main(void) { return N; }"


@pytest.fixture
def steps(tmp_path):
    return Steps(tmp_path / "slot")


def made(steps, line, **variables):
    """How many steps really ran, and the number that the program then exits with."""
    (steps.source / "main").unlink(missing_ok=True)
    journal = steps.shell(line, **variables)
    assert journal.why_uncacheable == journal.unobservable == []
    return journal.steps_run().total(), subprocess.call(steps.source / "main")


@pytest.mark.parametrize(
    ("line", "count"),
    [
        ("cc -c main.c -o m.o && cc m.o -o main", 2),
        ("cc -c main.c other.c && cc main.o other.o -o main", 2),
        ("cc other.c main.c -o main", 1),
        ("cc @words", 1),
        ("cp main.c main.txt && cc -x c main.txt -o main", 1),
    ],
)
def test_each_way_to_call_a_compiler(steps, line, count):
    files = {"main.c": f'#include "n.h"\n{MAIN}', "other.c": "int o;", "words": "main.c -o 'main'"}
    write(steps.source, files | {"n.h": "#define N 1"})
    assert made(steps, line) == (count, 1)
    assert made(steps, line) == (0, 1)
    write(steps.source, {"n.h": "#define N 2"})
    assert made(steps, line) == (count, 2)


@pytest.mark.parametrize("beside_the_link", [{}, {"n.h": "#define N 2"}], ids=["none", "another"])
@pytest.mark.parametrize("is_cached", [True, False])
def test_under_dev_a_linked_system_header_finds_what_it_does_under_plain_gcc(
    steps, tmp_path, beside_the_link, is_cached
):
    real = write(tmp_path / "r", {"top.h": '#include "n.h"', "n.h": "#define N 1"})
    links = write(tmp_path / "a-folder-of-links", {"unused.h": "", **beside_the_link})
    (links / "top.h").symlink_to(real / "top.h")
    write(steps.source, {"main.c": f"#include <top.h>\n{MAIN}"})
    cache = steps.settings.cache if is_cached else None
    steps.settings = steps.settings._replace(is_dev=True, cache=cache)
    assert made(steps, f"gcc -isystem {links} main.c -o main") == (1, 1)


@pytest.mark.parametrize("is_dev", [True, False])
def test_only_under_dev_are_the_names_of_system_headers_left_long(steps, is_dev):
    source = '#include <n.h>\nint main(void) { return __builtin_strstr(name, "..") != 0; }'
    write(steps.source, {"main.c": source, "a/n.h": "const char *name = __FILE__;"})
    steps.settings = steps.settings._replace(is_dev=is_dev)
    line = f"gcc -isystem {steps.source}/a/../a main.c -o main"
    assert made(steps, line, LANG="C.UTF-8") == (1, is_dev)


def test_a_compiler_is_asked_for_its_version_again_only_when_it_may_have_another(steps, tmp_path):
    compiler, asked = tmp_path / "bin/my-gcc", tmp_path / "asked"

    def install(version):
        answer = f"echo {version} | tee -a {asked}"
        script = f'#!/bin/sh\nif [ "$1" = --version ]; then {answer}; else exec gcc "$@"; fi'
        write(compiler.parent, {compiler.name: script})
        compiler.chmod(0o755)

    def reported_after_edit(number):
        write(steps.source, {"main.c": f"#define N {number}\n{MAIN}"})
        journal = steps.python(f"subprocess.check_call(['{compiler}', '-c', 'main.c'])")
        assert journal.steps_run().total() == 1
        return journal.tools_used().compilers

    install("one")
    assert reported_after_edit(1) == reported_after_edit(2) == ["one"]
    install("two")
    assert reported_after_edit(3) == ["two"]
    assert asked.read_text().split() == ["one", "two"]


@pytest.mark.parametrize("option", ["-I", "-isystem "])
def test_a_link_that_is_pointed_elsewhere(steps, tmp_path, option):
    write(tmp_path, {"1/n.h": "#define N 1", "2/n.h": "#define N 2"})
    write(steps.source, {"main.c": f"#include <n.h>\n{MAIN}"})
    link = tmp_path / "a-name-longer-than-its-target"  # gcc then reports the target
    for number in (1, 2):
        link.unlink(missing_ok=True)
        link.symlink_to(str(number))
        assert made(steps, f"cc {option}{link} main.c -o main") == (1, number)


@pytest.mark.parametrize("include", ['#include "../n.h"', '#define H "../n.h"\n#include H'])
def test_a_header_that_shadows_one_above_its_folder(steps, include):
    files = {"a/b/main.c": f"{include}\n{MAIN}", "x/y/empty.h": "", "x/n.h": "#define N 1"}
    write(steps.source, files)
    line = "cc -Ix/y a/b/main.c -o main"
    assert made(steps, line) == (1, 1)
    write(steps.source, {"a/n.h": "#define N 2"})
    assert made(steps, line) == (1, 2)


@pytest.mark.parametrize(
    ("include", "flag"), [('#include "p/all.h"', ""), ("", "-include p/all.h")]
)
def test_a_header_inside_a_precompiled_one(steps, include, flag):
    write(steps.source, {"main.c": f"{include}\n{MAIN}", "p/all.h": '#include "n.h"'})
    line = f"cc -x c-header p/all.h -o p/all.h.gch && cc -Winvalid-pch {flag} main.c -o main"
    for number, count in ((1, 2), (1, 0), (2, 2)):
        write(steps.source, {"p/n.h": f"#define N {number}"})
        assert made(steps, line) == (count, number)


def test_a_header_that_was_only_asked_about(steps, tmp_path):
    source = "#if __has_include(<deep/n.h>)\n#define N 2\n#else\n#define N 1\n#endif\n"
    write(steps.source, {"main.c": source + MAIN})
    line = f"cc -Wp,-I,{tmp_path}/later main.c -o main"
    assert made(steps, line) == (1, 1)
    write(tmp_path, {"later/deep/n.h": ""})
    assert made(steps, line) == (1, 2)


@pytest.mark.parametrize(
    "flags", ["-Wl,-L,{0}/early -Wl,-L,{0}/late -ln", "-L{0}/early -L{0}/late -l:libn.a"]
)
def test_a_library_that_shadows_another(steps, tmp_path, flags):
    write(steps.source, {"main.c": "int n(void); int main(void) { return n(); }"})
    for number, folder in ((1, "late"), (2, "early")):
        static_library(tmp_path / folder, number)
        assert made(steps, f"cc main.c {flags.format(tmp_path)} -o main") == (1, number)


def test_a_header_that_is_saved_while_it_is_compiled(steps):
    # The compiler's own assembler does the saving, which makes the timing certain.
    assembler = "#!/bin/sh\nif [ -e save ]; then rm save; echo '#define N 2' > n.h; fi\n"
    write(steps.source, {"tools/as": f'{assembler}exec as "$@"', "n.h": "#define N 1", "save": ""})
    write(steps.source, {"main.c": f'#include "n.h"\n{MAIN}'})
    (steps.source / "tools/as").chmod(0o755)
    line = "cc -Btools main.c -o main"
    assert [made(steps, line) for _ in range(3)] == [(1, 1), (1, 2), (0, 2)]


@pytest.mark.parametrize(
    ("flags", "source", "text"),
    [
        ("", r'asm("n: .incbin \"input\""); extern char n[];' "\n#define N n[0]", "{:c}"),
        ("@input", "", "-DN={}"),
        ("-specs=input", "", "*cpp:\n+ -DN={}\n\n"),
        ("-Wl,input", "int n(void);\n#define N n()", "n = n{};"),
    ],
    ids=["embedded", "response-file", "specs", "linker-script"],
)
def test_a_file_that_no_depfile_lists(steps, flags, source, text):
    functions = "int n1(void) { return 1; } int n2(void) { return 2; }"
    write(steps.source, {"main.c": f"{source}\n{functions}\n{MAIN}"})
    for number, count in ((1, 1), (1, 0), (2, 1), (1, 0)):
        (steps.source / "input").write_text(text.format(number))
        assert made(steps, f"cc {flags} main.c -o main") == (count, number)


def test_every_file_that_a_step_writes_is_restored(steps):
    write(steps.source, {"main.c": f"#define N 1\n{MAIN}"})
    for count in (1, 0):
        journal = steps.shell(
            "rm -f main.o main.gcno main.su; cc --coverage -fstack-usage -c main.c"
        )
        assert journal.steps_run().total() == count
        assert {file.suffix for file in steps.source.iterdir()} == {".c", ".o", ".gcno", ".su"}


def test_what_a_failed_call_missed_is_an_input_of_the_build(steps, tmp_path):
    write(steps.source, {"a.c": "#include <absent.h>"})
    outside = steps.outside(steps.shell(f"cc -I{tmp_path} -c a.c 2>/dev/null || true"))
    assert outside.first_change() is None
    write(tmp_path, {"absent.h": ""})
    assert outside.first_change() == f"{tmp_path}/absent.h"


def test_the_release_of_a_cuda_header_is_seen_by_any_call(steps):
    write(steps.source, {"a.c": '#include "cuda.h"', "cuda.h": "#define CUDA_VERSION 12040"})
    for compiler in ("cc", shutil.which("cc")):
        used = steps.shell(f"{compiler} -E a.c > /dev/null").tools_used()
        assert used.releases == {str(steps.source / "cuda.h"): "12.4"}
        assert used.ran_compiler
