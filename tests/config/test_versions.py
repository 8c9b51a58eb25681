import pytest

from wheelweld.config.versions import Cuda, Versions, load_versions
from wheelweld.errors import UsageError, WheelweldError

OURS = """\
cuda:
  13: {toolkit: 13.10, bindings-floor: 13.0.3}
  12:
    toolkit: "12.9.1"
python: [3.10, 3.14t]
platforms: linux-64
"""
THEIRS = """\
branch_for_backports: old
cuda:
  build:
    version: "13.3.0"
  prev_build:
    version: 12.9.1
"""


def load(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "versions.yml"
    path.write_bytes(text.encode(encoding))
    return load_versions(path)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_numbers_stay_as_written_however_the_file_is_saved(tmp_path, newline, encoding):
    versions = load(tmp_path, OURS.replace("\n", newline), encoding)
    assert versions.cuda == (Cuda(12, "12.9.1"), Cuda(13, "13.10", "13.0.3"))
    assert [cuda.bindings_floor for cuda in versions.cuda] == ["12.9.0", "13.0.3"]
    assert (versions.pythons, versions.platforms) == (("3.10", "3.14t"), ("linux-64",))


def test_the_shape_of_cuda_python_and_cupy(tmp_path):
    assert load(tmp_path, THEIRS).cuda == (Cuda(12, "12.9.1"), Cuda(13, "13.3.0"))
    with_floor = load(tmp_path, THEIRS + "    bindings-floor: 12.9.6\n    theirs: 1")
    assert with_floor.cuda[0] == Cuda(12, "12.9.1", "12.9.6")


def test_with_no_majors_listed_they_are_the_default_ones(tmp_path):
    versions = load(tmp_path, "python: [3.11]")
    assert (versions.cuda, versions.pythons) == (Versions().cuda, ("3.11",))


def test_a_new_major_is_one_entry(tmp_path):
    versions = load(tmp_path, OURS.replace("python:", "  14: {toolkit: 14.0.0}\npython:"))
    assert [cuda.major for cuda in versions.select([])] == [12, 13, 14]


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (OURS + "python: [3.12]", 7, "duplicate key 'python', first given on line 5"),
        (OURS.replace("12:", "'13':"), 3, "duplicate key '13'"),
        (OURS.replace("platforms", "platfroms"), 6, "did you mean 'platforms'?"),
        (OURS.replace("bindings-floor", "bindings_floor"), 2, "did you mean 'bindings-floor'?"),
        (OURS.replace("linux-64", "linux64"), 6, "did you mean 'linux-64'?"),
        (OURS.replace("12.9.1", "13.0"), 4, "toolkit 13.0 does not belong to CUDA 12"),
        (OURS.replace("13.0.3", "13.11"), 2, "of a later minor"),
        (OURS.replace("12:", "cu12:"), 3, "'cu12' is not a CUDA major"),
        (OURS.replace("3.14t", "3.10"), 5, "3.10 is listed twice"),
        (OURS.replace("3.14t", "3.1"), 5, "'3.1' is not a Python version"),
        (OURS.replace('"12.9.1"', ""), 4, "'toolkit' has no value"),
        (OURS.replace("    toolkit", "\ttoolkit"), 4, "not valid YAML"),
        ("cuda:\n", 1, "no CUDA major is listed"),
        ("cuda: &loop {<<: *loop}", 1, "contains itself"),
        (THEIRS.replace("prev_build", "prev-build"), 5, "did you mean 'prev_build'?"),
        (THEIRS + "pythons: [3.12]", 7, "did you mean 'python'?"),
        (THEIRS.replace("12.9.1", "13.0.2"), 5, "both CUDA 13"),
    ],
)
def test_a_fault_gets_its_file_and_line(tmp_path, text, line, message):
    with pytest.raises(WheelweldError) as raised:
        load(tmp_path, text)
    assert str(raised.value).startswith(f"{tmp_path / 'versions.yml'}:{line}: ")
    assert message in str(raised.value)


def test_choosing_majors_keeps_the_declared_floor():
    versions = Versions((Cuda(12, "12.9.1", "12.9.4"), Cuda(13, "13.5.1", "13.0.3")))
    assert versions.select(["13", "12.9"]) == versions.cuda
    assert versions.select(["13.2", "14.0"]) == (Cuda(13, "13.2", "13.0.3"), Cuda(14, "14.0"))
    with pytest.raises(UsageError, match="unknown CUDA version '14'"):
        versions.select(["14"])
