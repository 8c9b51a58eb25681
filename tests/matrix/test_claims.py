"""What `matrix` refuses because the job could not be what it says."""

import json

import pytest

ROW = {"PLATFORM": "linux-64", "PY_VER": "3.12", "CUDA_VER": "13.0.2"}
TORCH = {"TORCH_VER": "2.12.1", "TORCH_CUDA": "cpu"}


def declare(row, where="include", name="pull-request", **top):
    block = {where: [ROW | row] if where == "include" else ROW | row}
    return json.dumps({"workflows": {name: block}, **top})


@pytest.fixture
def beside(matrix, tmp_path):
    def run(pyproject, row, **top):
        (tmp_path / "pyproject.toml").write_text(f"[project]\nname = 'toy'\n{pyproject}")
        return matrix(declare(row, **top))

    return run


@pytest.mark.parametrize(
    ("pyproject", "row", "cause"),
    [
        ("optional-dependencies.test = ['torch<2.12']", TORCH, "toy[test] requires torch<2.12"),
        ("dependencies = ['Numba_Cuda>=0.31']", {"NUMBA_CUDA": "0.30"}, "NUMBA_CUDA is 0.30, but"),
        ("requires-python = '>=3.13'", {}, "PY_VER is 3.12, but toy requires python>=3.13"),
        ("optional-dependencies.cu13 = ['cuda-toolkit>=13.1']", {}, "CUDA_VER is 13.0.2, but"),
        ("optional-dependencies = {test = ['toy[a]'], a = ['torch<2']}", TORCH, "toy[a] requires"),
        (
            "[dependency-groups]\ntest = [{include-group = 'a'}]\na = ['torch!=2.12.1']",
            TORCH,
            "the group test of toy requires torch!=2.12.1",
        ),
        (
            "dependencies = ['torch<2.12; os_name == \"nt\"']",
            TORCH | {"PLATFORM": "win-64"},
            "toy requires torch<2.12",
        ),
    ],
)
def test_a_row_that_a_requirement_rules_out(beside, pyproject, row, cause):
    assert cause in beside(pyproject, row).error


@pytest.mark.parametrize(
    ("pyproject", "row"),
    [
        ("dependencies = ['torch<2.12; python_version < \"3.12\"']", TORCH),
        ("dependencies = ['torch>=2.12.3']", TORCH | {"TORCH_VER": "2.12"}),
        ("dependencies = ['torch==2.12.1+cpu']", TORCH),
        ("dependencies = ['torch<2']", TORCH | {"TORCH_VER": "latest"}),
        ("optional-dependencies = {docs = ['torch<2'], cu12 = ['cuda-bindings<13']}", TORCH),
        ("requires-python = '>=3.12.4'\ndependencies = ['cuda-bindings>=13.2']", {}),
    ],
)
def test_a_requirement_that_leaves_room_or_does_not_apply(beside, pyproject, row):
    assert beside(pyproject, row).jobs


def test_the_modes_own_requirements_count(beside):
    error = beside("", TORCH | {"MODE": "old"}, modes={"old": {"requires": "torch<2.12"}}).error
    assert "MODE old requires torch<2.12" in error


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("CUDA_VERSION", "CUDA_VER"),
        ("TORCH_VERSION", "TORCH_VER"),
        ("python-version", "PY_VER"),
        ("pytorch", "TORCH_VER"),
        ("NUMBA_CUDA_VER", "NUMBA_CUDA"),
        ("NUM_GPUS", "GPU_COUNT"),
        ("DRIVER_VERSION", "DRIVER"),
    ],
)
def test_another_name_for_one_of_our_axes(matrix, written, meant):
    assert f"did you mean '{meant}'?" in matrix(declare({written: "1.0"}, "axes")).error


def test_keys_of_the_projects_own_are_kept(matrix):
    own = {"OS_VERSION": "22.04", "NUMPY_VER": "2", "ENV": {"CUDA_VERSION": "13"}}
    assert matrix(declare(own, "axes")).jobs
    assert matrix(declare(own | {"CUDA_VERSION": "r13"})).jobs  # the row has CUDA_VER too


@pytest.mark.parametrize(
    ("mode", "cause"),
    [
        ({"suites": {}}, "no suite is listed"),
        ({"suites": {"../x": {"tests": "x"}}}, "a suite cannot be called '../x'"),
        ({"suites": {"x": {}}}, "nothing to run"),
        ({"suites": {"x": {"tests": "x/tests"}}}, "not the name of a module"),
        ({"suites": {"x": {"tests": "x", "command": "y"}}}, "takes no tests or arguments"),
        ({"suites": {"x": {"command": "a && b"}}}, "no shell runs this"),
        ({"suites": {"x": {"command": "a\xa0b"}}}, "no-break space"),
        ({"suites": {"x": {"command": "a 'b"}}}, "No closing quotation"),
        ({"suites": {"x": {"tests": "x", "known-failures": {"t": None}}}}, "t has no reason"),
        ({"pre-releases": "maybe"}, "write true or false"),
    ],
)
def test_a_mistake_in_a_mode(matrix, mode, cause):
    assert cause in matrix(declare({}, modes={"theirs": mode})).error


def test_a_job_that_has_no_cpu_part_takes_no_hosted_runner(matrix):
    text = declare({"GPU": "l4", "MODE": ["standard", "nightly-numba-cuda"]}, "axes")
    assert len(matrix(text).jobs) == 2
    assert [job["MODE"] for job in matrix(text, "--runners=hosted").jobs] == ["standard"]


@pytest.mark.parametrize("evil", ["::error::x", "a\n::error::x", "a\r \t::error::x"])
@pytest.mark.parametrize("output", ["table", "json"])
def test_no_text_from_the_file_starts_a_line_as_a_workflow_command(matrix, evil, output):
    results = [
        matrix(text, f"--format={output}", f"--workflow={name}")
        for name, text in [
            (evil, declare({"GPU": "l4", "RUNNER": evil}, name=evil)),
            ("w", declare({"GPU": evil}, name="w")),
            ("w", declare({}, name="w", exclude=[{"PY_VER": "3.12", "reason": evil}])),
        ]
    ]
    for said in (result.out + result.err for result in results):
        assert "::error::x" in said
        assert not [line for line in said.splitlines() if line.lstrip().startswith("::")]
