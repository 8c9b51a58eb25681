"""What a build script reads is watched, and what cannot be watched is said."""

import shutil

import pytest

from support.projects import write
from support.steps import Steps


@pytest.fixture
def steps(tmp_path):
    return Steps(tmp_path / "slot")


@pytest.mark.parametrize(
    ("code", "changed"),
    [
        ("open('../../there/old.py').read()", "old.py"),
        ("sys.path.append('../../there'); import old", "old.py"),
        ("os.path.getsize('../../there/old.py')", "old.py"),
        ("os.path.exists('../../there/new')", "new"),
        ("pathlib.Path('../../there/new').is_file()", "new"),
        ("glob.glob('../../there/*')", "new"),
        ("subprocess.run(['ar', 'rc', 'x.a', '../../there/old.py'])", "old.py"),
    ],
)
def test_what_is_read_outside(steps, tmp_path, code, changed):
    write(tmp_path, {"there/old.py": "1"})
    journal = steps.python(code)
    outside = steps.outside(journal)
    assert (journal.untracked, outside.first_change()) == ([], None)
    write(tmp_path, {f"there/{changed}": "22"})
    assert "there" in outside.first_change()


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("os.system('true')", "ran `true`"),
        ("subprocess.run('true', shell=True)", "ran `true`"),
        ("subprocess.run(['true'])", "ran true"),
        ("subprocess.run([sys.executable, '-S', '-c', ''])", "ran python"),
        ("subprocess.run([sys.executable, '-c', ''], env={})", "ran python"),
        ("subprocess.run(['git', '-C', '/', 'log'], capture_output=True)", "ran git"),
        ("subprocess.run(['git', 'fetch'], capture_output=True)", "ran git"),
        ("ctypes.CDLL('libm.so.6')", "loaded libm.so.6"),
        ("os.symlink('/usr/include', 'link')", "made a link to /usr/include"),
        (
            "with socket.create_server(('127.0.0.1', 0)) as server:\n"
            "    socket.create_connection(server.getsockname())",
            "used the network",
        ),
    ],
)
def test_what_cannot_be_seen_into(steps, code, reason):
    (said,) = steps.python(code).untracked
    assert said.startswith(reason)


def test_a_program_that_is_installed_later(steps, tmp_path):
    steps.variables["PATH"] += f":{tmp_path}/bin"
    code = "try: subprocess.run(['generator'])\nexcept FileNotFoundError: pass"
    outside = steps.outside(steps.python(code))
    assert outside.first_change() is None
    write(tmp_path, {"bin/generator": ""})
    assert outside.first_change() == f"{tmp_path}/bin/generator"


@pytest.mark.parametrize(
    "start", ["check_call({})", "run({}, env={{}} | os.environ)", "Popen({}).wait()"]
)
def test_a_compiler_that_python_starts_by_its_full_path(steps, start):
    write(steps.source, {"a.c": "int a;"})
    code = "subprocess." + start.format([shutil.which("cc"), "-c", "a.c"])
    journals = [steps.python(code) for _ in range(2)]
    assert [(j.untracked, [step.ran for step in j.steps]) for j in journals] == [
        ([], [True]),
        ([], [False]),
    ]
