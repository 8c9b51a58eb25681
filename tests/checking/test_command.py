import json
import re
from pathlib import Path

import pytest

from support.audits import SO, elf, make_wheel
from wheelweld.checking.flow import check, require_passed
from wheelweld.cli import main
from wheelweld.errors import WheelweldError

EXT = f"demo/_ext{SO}"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))


@pytest.fixture
def faulty(tmp_path):
    return make_wheel(tmp_path / "dist", {EXT: elf(rpath="/opt/lib")})


def waive(line):
    Path("pyproject.toml").write_text(f'[project]\nname = "demo"\n[tool.wheelweld.waive]\n{line}\n')


def test_text_names_the_code_the_file_and_the_fix(faulty, capsys):
    sound = make_wheel(faulty.parent, {"other.py": ""}, name="other")
    assert main(["check", "dist"]) == 1
    assert capsys.readouterr().out.splitlines() == [
        f"{faulty.name}: 1 finding",
        f"  absolute-rpath: {EXT}: looks for libraries in '/opt/lib', "
        "which depends on the build machine",
        "    fix: use a path from $ORIGIN, or drop it, as `build --repair` and `release` do",
        f"{sound.name}: ok",
    ]
    assert "| absolute-rpath |" in Path("summary.md").read_text()


def test_a_waiver_keeps_the_finding_in_the_json_with_its_reason(faulty, capsys):
    waive('absolute-rpath = "every machine of ours has /opt/lib"')
    assert main(["check", "--json", "dist/*.whl"]) == 0
    result = json.loads(capsys.readouterr().out)
    (waived,) = result["wheels"][0].pop("waived")
    wheel = {"wheel": f"dist/{faulty.name}", "ok": True, "majors": [], "findings": []}
    assert result == {"ok": True, "wheels": [wheel]}
    assert waived.keys() == {"code", "file", "files", "message", "fix", "reason"}
    assert waived["reason"] == "every machine of ours has /opt/lib"


def test_a_waiver_covers_one_code_of_one_package(faulty, capsys):
    waive('absolute-rpath = "why"')
    make_wheel(faulty.parent, {EXT: elf(rpath="/opt/lib:$ORIGIN/gone")})
    make_wheel(faulty.parent, {EXT: elf(rpath="/opt/lib")}, name="other")
    assert main(["check", "--json", "dist"]) == 1
    reports = json.loads(capsys.readouterr().out)["wheels"]
    codes = [[finding["code"] for finding in report["findings"]] for report in reports]
    assert codes == [["dead-rpath"], ["absolute-rpath"]]


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ('absolute-path = "why"', r"toml:4: unknown code .*\n.*did you mean 'absolute-rpath'"),
        ('dev-build = "why"', "toml:4: 'dev-build' cannot be waived"),
        ('absolute-rpath = ""', "the reason"),
    ],
)
def test_a_bad_waiver_is_refused(faulty, capsys, line, error):
    waive(line)
    assert main(["check", str(faulty)]) == 1
    output = capsys.readouterr()
    assert re.search(error, output.err)
    assert not output.out


@pytest.mark.parametrize("path", ["gone.whl", ".", "*.whl"])
def test_nothing_to_check_is_not_a_pass(path, capsys):
    assert main(["check", path]) == 2
    assert "there is no wheel there" in capsys.readouterr().err


def test_a_members_name_stays_text(tmp_path, capsys):
    wheel = make_wheel(tmp_path, {}, edit=lambda members: members.update({"a\n::error::\x1b": b""}))
    assert main(["check", str(wheel)]) == 1
    assert r"bad-record: a\n::error::\x1b: is not listed" in capsys.readouterr().out


def test_a_release_is_stopped_with_the_findings(faulty):
    with pytest.raises(WheelweldError, match=r"\.whl: absolute-rpath: demo/_ext.*\n  fix: use"):
        require_passed(check([faulty]))
