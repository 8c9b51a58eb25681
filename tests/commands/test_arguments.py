"""Each command takes its arguments in the order that its usage shows, and in any other."""

import shlex

import pytest

from wheelweld.cli import make_parser


def parse(line):
    return make_parser(line.split()[:1]).parse_args(shlex.split(line))


@pytest.mark.parametrize(
    ("line", "cuda", "targets"),
    [
        ("build --cuda 13 core", ["13"], ["core"]),
        ("build a --cuda 12.9 cu13torch2.10 b --dev c", ["12.9", "cu13torch2.10"], ["a", "b", "c"]),
        ("build --cuda 12 --cuda=13 -- 13 -x", ["12", "13"], ["13", "-x"]),
        ("shell 12 --dev a -q b", ["12"], ["a", "b"]),
    ],
)
def test_packages_stand_anywhere(line, cuda, targets):
    args = parse(line)
    assert (args.cuda, args.targets) == (cuda, targets)


def test_check_takes_its_wheels_after_the_majors():
    args = parse("check --cuda 12 13 a.whl")
    assert (len(args.cuda), list(map(str, args.wheels))) == (2, ["a.whl"])


def test_test_keeps_pytests_arguments_in_their_order():
    args = parse("test -k 'a or b' --dev tests/x.py --cuda 13 -x --tb short -- --json")
    assert args.arguments == ["-k", "a or b", "tests/x.py", "-x", "--tb", "short", "--json"]
    assert (args.dev, args.cuda, args.json) == (True, ["13"], False)


def test_build_refuses_an_unknown_option(capsys):
    with pytest.raises(SystemExit):
        parse("build core --devv")
    assert "unrecognized arguments: --devv" in capsys.readouterr().err
