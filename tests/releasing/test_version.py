import pytest

from wheelweld.cli import main

BASE = '[project]\nname = "demo-base"\nversion = "0.1.0"  # set by wheelweld\n'


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(folder, text):
        file = tmp_path / "packages" / folder / "pyproject.toml"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode())
        return file

    return write


def requiring(requirement):
    return f"[project]\nname = 'top'\nversion = '0.1.0'\ndependencies = ['{requirement}']\n"


@pytest.mark.parametrize(
    ("pin", "version", "moved"),
    [
        ("==0.1.0", "0.2.0", "==0.2.0"),
        ("===0.1.0", "0.2.0", "===0.2.0"),
        (" == 0.1.0", "0.2.0rc1", " == 0.2.0rc1"),
        ("==0.1.*", "0.1.5", "==0.1.*"),
        ("==0.1.*", "1.2.3", "==1.2.*"),
        ("~=0.1.0", "0.1.4", "~=0.1.4"),
        ("~=0.1", "1.2.3", "~=1.2"),
        ("~=0.1.0", "0.2.0.dev1", "~=0.2.0.dev1"),
        (">=0.1.0", "0.2.0", ">=0.2.0"),
        (">=0.0.5", "0.2.0", ">=0.0.5"),
        (">=0.0.5,<0.2", "0.2.1", ">=0.2.1,<0.3"),
        (">=0.1,<0.2", "0.2.0.dev0", ">=0.2.0.dev0,<0.3"),
        (">=0.1,<1.0", "1.4.0", ">=1.4.0,<2.0"),
        ("<=0.1.0", "0.2.0+site", "<=0.2.0"),
        ("", "0.2.0", ""),
        ('[x]==0.1.0; python_version>="3.11"', "0.2.0", '[x]==0.2.0; python_version>="3.11"'),
        ("-extra==0.1.0", "0.2.0", "-extra==0.1.0"),
        (" @ file:///base?v==0.1.0", "0.2.0", " @ file:///base?v==0.1.0"),
    ],
)
def test_a_pin_moves_and_keeps_its_style(write, pin, version, moved):
    base, top = write("base", BASE), write("top", requiring(f"Demo_Base{pin}"))
    assert main(["version", "demo-base", version]) == 0
    assert base.read_text() == BASE.replace("0.1.0", version)
    assert top.read_text() == requiring(f"Demo_Base{moved}")


def test_every_table_is_edited_and_nothing_else_changes(write, capsys):
    text = (
        '[build-system]\nrequires = [\n  "cython",\n  "demo-base==PIN",  # cimported\n]\n'
        '[project]\nname = "top"\nversion = "0.1.0"\nkeywords = ["demo-base==0.1.0"]\n'
        'optional-dependencies.all = ["demo-base[x]==PIN"]\n'
        '[dependency-groups]\ndev = [{ include-group = "x" }, "demo-base==PIN"]\n'
        '[tool.wheelweld.majors.12]\nrequires = ["demo-base==PIN"]\n'
    ).replace("\n", "\r\n")
    write("base", BASE)
    top = write("top", text.replace("PIN", "0.1.0"))
    assert main(["version", "base", "v0.2.0"]) == 0
    assert top.read_bytes().decode() == text.replace("PIN", "0.2.0")
    assert capsys.readouterr().out.count("packages/top/pyproject.toml") == 4


def test_the_top_file_is_edited_as_it_was_saved(write, tmp_path):
    text = '\ufeff[dependency-groups]\r\ndev = ["demo-base==PIN"]\r\n'
    write("base", BASE)
    (tmp_path / "pyproject.toml").write_bytes(text.replace("PIN", "0.1.0").encode())
    assert main(["version", "base", "0.2.0"]) == 0
    assert (tmp_path / "pyproject.toml").read_bytes().decode() == text.replace("PIN", "0.2.0")


@pytest.mark.parametrize(
    ("base", "arguments", "status", "message"),
    [
        (BASE, ["base", "0.2.0"], 1, "'demo-base>=0.1.0,!=0.2.0' rules out 0.2.0"),
        (BASE.replace("\n", "\r"), ["base", "0.3.0"], 1, "with LF or CRLF line ends"),
        (BASE, ["base", "next"], 2, "'next' is not a version"),
        (BASE, ["bsae", "0.3.0"], 2, "did you mean 'base'?"),
        (
            '[project]\nname = "demo-base"\ndynamic = ["version"]\n',
            ["base", "0.3.0"],
            1,
            "is not written in its [project] table",
        ),
    ],
)
def test_a_refusal_changes_no_file(write, capsys, base, arguments, status, message):
    files = [write("base", base), write("top", requiring("demo-base>=0.1.0,!=0.2.0"))]
    before = [file.read_bytes() for file in files]
    assert main(["version", *arguments]) == status
    assert message in capsys.readouterr().err
    assert [file.read_bytes() for file in files] == before


def test_the_pins_for_a_major_that_the_package_does_not_serve_stay(write, capsys):
    bindings = "[project]\nname = 'cuda-bindings'\nversion = '13.1.0'\n"
    write("bindings", f"{bindings}[tool.wheelweld]\ncuda-majors = [13]\n")
    text = (
        "[project]\nname = 'top'\ndependencies = ['cuda-bindings>=12.9,<CEILING']\n"
        "optional-dependencies.cu12 = ['cuda-bindings>=12.9.4,<13']\n"
        "optional-dependencies.cu13 = ['cuda-bindings==PIN']\n"
        "[dependency-groups]\nold = ['cuda-bindings==12.*']\n"
        "[tool.wheelweld.cu12]\nbuild-requires = ['cuda-bindings~=12.9']\n"
    )
    top = write("top", text.replace("PIN", "13.1.0").replace("CEILING", "13.2"))
    assert main(["version", "cuda-bindings", "13.2.0"]) == 0
    assert top.read_text() == text.replace("PIN", "13.2.0").replace("CEILING", "13.3")
    assert "goes with the headers of CUDA 13.2" in capsys.readouterr().err


def test_a_pin_on_one_majors_build_moves_too(write):
    write("base", f"{BASE}[tool.wheelweld]\nwheel-name = 'demo-base'\n")
    top = write("top", requiring("demo-base-cu12==0.1.0"))
    assert main(["version", "base", "0.2.0"]) == 0
    assert top.read_text() == requiring("demo-base-cu12==0.2.0")
