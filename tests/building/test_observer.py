"""Whatever program a build runs, each path that it uses is seen, and it does what it would do."""

import re
import shutil
import signal
import socket
import subprocess
import time

import pytest

from support.projects import write
from support.steps import Steps
from wheelweld.buildhooks.syscalls import MACHINES

READER = """
#include <stdio.h>
int main(int count, char **arguments) { return !fopen(arguments[1], "r"); }
"""


@pytest.fixture
def steps(tmp_path):
    return Steps(tmp_path / "build")


@pytest.mark.parametrize(
    ("code", "changed"),
    [
        ("open('../../there/old.py').read()", "old.py"),
        ("sys.path.append('../../there'); import old", "old.py"),
        ("os.path.getsize('../../there/old.py')", "old.py"),
        ("os.path.exists('../../there/new')", "new"),
        ("pathlib.Path('../../there/new').is_file()", "new"),
        ("glob.glob('../../there/*')", "new"),
        ("os.open('old.py', 0, dir_fd=os.open('../../there', 0))", "old.py"),
        ("os.symlink('../../there', 'link'); open('link/old.py')", "old.py"),
        ("os.link('../../there/old.py', 'twin')", "old.py"),
        ("threading.Thread(target=open, args=['../../there/old.py']).start()", "old.py"),
        ("ctypes.CDLL(None).fopen(b'../../there/old.py', b'r')", "old.py"),
        ("subprocess.run(['ar', 'rc', 'x.a', '../../there/old.py'])", "old.py"),
        ("subprocess.run(['/bin/cat', '../../there/old.py'], env={})", "old.py"),
        ("os.system('cd ../../there; cat old.py & wait')", "old.py"),
        ("os.system('test -f ../../there/new')", "new"),
        ("os.system('echo ../../there/*')", "new"),
    ],
)
def test_what_is_read_outside(steps, tmp_path, code, changed):
    write(tmp_path, {"there/old.py": "1"})
    journal = steps.python(code)
    outside = steps.outside(journal)
    assert (journal.why_uncacheable, journal.unobservable, outside.first_change()) == ([], [], None)
    write(tmp_path, {f"there/{changed}": "22"})
    assert "there" in outside.first_change()


def test_a_statically_linked_program_and_what_it_reads(steps, tmp_path):
    def link(*flags):
        subprocess.run(
            ["cc", "-static", *flags, "reader.c", "-o", "reader"], cwd=tmp_path, check=True
        )

    write(tmp_path, {"reader.c": READER, "input": "1"})
    link()
    outside = steps.outside(steps.shell(f"{tmp_path}/reader {tmp_path}/input"))
    write(tmp_path, {"input": "2"})
    assert outside.first_change() == f"{tmp_path}/input"
    write(tmp_path, {"input": "1"})
    assert outside.first_change() is None
    link("-s")
    assert outside.first_change() == f"{tmp_path}/reader"


def test_a_program_that_is_installed_later(steps, tmp_path):
    steps.variables["PATH"] += f":{tmp_path}/bin"
    code = "try: subprocess.run(['generator'])\nexcept FileNotFoundError: pass"
    outside = steps.outside(steps.python(code))
    assert outside.first_change() is None
    write(tmp_path, {"bin/generator": ""})
    assert outside.first_change() == f"{tmp_path}/bin"


def test_an_outside_link_that_is_reached_from_inside_and_pointed_elsewhere(steps, tmp_path):
    write(tmp_path, {"1/n": "1", "2/n": "2"})
    (tmp_path / "current").symlink_to("1")
    outside = steps.outside(steps.shell(f"ln -s {tmp_path} out; cat out/current/n"))
    assert outside.first_change() is None
    (tmp_path / "current").unlink()
    (tmp_path / "current").symlink_to("2")
    assert outside.first_change() == f"{tmp_path}/current"


@pytest.mark.parametrize(
    ("code", "may_sway"),
    [
        ("os.stat('a.c')", True),
        ("os.access('a.c', os.R_OK)", False),
        ("glob.glob('**/*.c', recursive=True)", False),
        ("with contextlib.suppress(OSError): os.listdir('a.c')", False),
    ],
)
def test_which_looks_could_carry_a_files_size_into_the_wheel(steps, code, may_sway):
    write(steps.source, {"a.c": ""})
    used_by_backend = steps.python(f"import contextlib\n{code}").uses()
    assert (str(steps.source / "a.c") in used_by_backend) == may_sway


def test_a_temporary_file_is_no_input(steps, tmp_path):
    line = f"echo 1 > {tmp_path}/draft; cat {tmp_path}/draft; rm {tmp_path}/draft"
    assert steps.outside(steps.shell(line)).first_change() is None


def test_the_network_and_a_server_outside_the_build_are_untracked(steps, tmp_path, monkeypatch):
    monkeypatch.chdir(steps.source)  # a socket's path must be short
    with socket.create_server(("127.0.0.1", 0)) as server:
        journal = steps.python(f"socket.create_connection({server.getsockname()})")
    assert journal.why_uncacheable == ["used the network"]
    connect = "socket.socket(socket.AF_UNIX).connect({!r})".format
    with socket.create_server("outer", family=socket.AF_UNIX):
        assert steps.python(connect("outer")).why_uncacheable == ["used the server at outer"]
    serve = "server = socket.create_server('own', family=socket.AF_UNIX)"
    assert steps.python(f"{serve}; {connect('own')}").why_uncacheable == []


def test_a_server_that_outlives_the_build_neither_holds_it_up_nor_breaks(steps):
    wait = "for _ in $(seq 500); do [ -e go ] && break; sleep 0.02; done"
    steps.shell(f"({wait}; cp go draft; mv draft answer) > /dev/null 2>&1 &")
    write(steps.source, {"ready": "still working"})
    (steps.source / "ready").rename(steps.source / "go")
    deadline = time.monotonic() + 10
    while not (steps.source / "answer").exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert (steps.source / "answer").read_text() == "still working"


def test_signals_do_not_make_a_call_fail(steps):
    """Under seccomp's user notification, about one of these tests in a hundred does."""
    inner = "for _ in 1 2 3 4 5 6 7 8; do test -f there || echo denied; done"
    steps.shell(f"touch there; for _ in $(seq 200); do /bin/true & {inner}; done; wait")
    assert steps.printed == ""


def test_signals_and_exit_statuses_arrive(steps):
    steps.shell("sleep 9 & kill -STOP $!; kill -CONT $!; kill $!; wait $!; echo $?")
    assert int(steps.printed) == 128 + signal.SIGTERM
    with pytest.raises(subprocess.CalledProcessError, match="exit status 7"):
        steps.shell("exit 7")


def test_a_second_tracer_is_reported(steps):
    assert steps.python("ctypes.CDLL(None).ptrace(0, 0, 0, 0)").unobservable == ["called ptrace"]


@pytest.mark.parametrize(
    "start", ["check_call({})", "run({}, env={{}} | os.environ)", "Popen({}).wait()"]
)
def test_a_compiler_that_python_starts_by_its_full_path(steps, start):
    write(steps.source, {"a.c": "int a;"})
    code = "subprocess." + start.format([shutil.which("cc"), "-c", "a.c"])
    journals = [steps.python(code) for _ in range(2)]
    assert [(j.why_uncacheable, [step.ran for step in j.steps]) for j in journals] == [
        ([], [True]),
        ([], [False]),
    ]


@pytest.mark.parametrize(
    ("machine", "header"), [("x86_64", "asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")]
)
def test_the_numbers_of_the_calls_are_the_kernels(machine, header):
    ours = {call.name: number for number, call in MACHINES[machine].syscalls().items()}
    ours["seccomp"] = MACHINES[machine].seccomp
    wanted = ["-D__ARCH_WANT_NEW_STAT", "-D__ARCH_WANT_RENAMEAT"]  # as arm64's own header has
    source = f"#include <{header}>\n" + "".join(f"{name} = __NR_{name}\n" for name in ours)
    said = subprocess.check_output(["cc", "-E", "-P", *wanted, "-"], input=source, text=True)
    theirs = {name: int(number) for name, number in re.findall(r"(\w+) = (\d+)", said)}
    assert ours.keys() - theirs.keys() <= {"fchmodat2"}  # Linux 6.6
    assert theirs.items() <= ours.items()
