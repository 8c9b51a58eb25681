"""The workflows' steps, run by a real shell and read by the real command line."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from support.adopted import init
from support.projects import write
from wheelweld.buildcache.build_dir import CachedBuildDir
from wheelweld.cli import main, make_parser
from wheelweld.environments.cache import cache_folder
from wheelweld.environments.containers import ContainerBuildDir
from wheelweld.scaffolding.starters import UPLOAD_SCRIPT, WORKFLOWS, Script, scripts

pytestmark = pytest.mark.skipif(os.name == "nt" or not shutil.which("bash"), reason="needs bash")

REPOSITORY = Path(__file__).parents[2]
FOLDER = REPOSITORY / ".github/workflows"
LOADED = {file.stem: yaml.safe_load(file.read_text()) for file in sorted(FOLDER.glob("*.yml"))}
JOBS = {f"{name}/{key}": job for name, w in LOADED.items() for key, job in w["jobs"].items()}
STEPS = [(name, step) for name, job in JOBS.items() for step in job["steps"]]
COMMANDS = [(name, s) for name, s in STEPS if re.search(r"\bwheelweld\s", s.get("run", ""))]

# Values for the steps' variables: once as on GPU runners with a tag, and once with all left out.
ALWAYS = {"PLATFORM": "linux-64", "PY_VER": "3.12", "ID": "a job; $(false)"}
FULL = ALWAYS | {"RUNNERS": "gpu", "BASE": "abc", "PACKAGES": "a,b", "TAG": "v1", "NO_GPU": ""}
BARE = ALWAYS | {"RUNNERS": "hosted", "BASE": "", "PACKAGES": "", "TAG": "", "NO_GPU": "yes"}


def bash(script, env, cwd=None):
    command = [shutil.which("bash"), "--noprofile", "--norc", "-euo", "pipefail", "-c", script]
    env = {"PATH": os.environ["PATH"], **env}
    return subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True)


def arguments(job, step, values):
    """What wheelweld would be called with. A variable that the step does not set is an error."""
    names = LOADED[job.partition("/")[0]].get("env", {}) | step.get("env", {})
    env = {name: values.get(name, "") for name in names}
    done = bash(f'wheelweld() {{ printf "%s\\0" "$@"; }}; {step["run"]}', env)
    assert done.returncode == 0, done.stderr
    return done.stdout.split("\0")[:-1]


@pytest.mark.parametrize("path", [*WORKFLOWS, UPLOAD_SCRIPT], ids=str)
def test_ours_are_those_that_init_writes(path):
    ours, written = (Script.parse(t) for t in ((REPOSITORY / path).read_text(), scripts()[path]))
    assert ours.digest == ours.template_digest == written.digest, (
        "edit the template in tools/wheelweld/scaffolding, and run `wheelweld init --refresh`"
    )


@pytest.mark.parametrize("values", [FULL, BARE], ids=["gpu", "hosted"])
def test_every_command_parses(values):
    parser = make_parser()
    parsed = [parser.parse_args(arguments(job, step, values)) for job, step in COMMANDS]
    assert {args.command for args in parsed} == {"init", "release", "matrix", "run", "summary"}
    runs = [args for args in parsed if args.command == "run"]
    assert [args.no_gpu for args in runs] == [values is BARE] * 3
    assert all(ALWAYS["ID"] in str(list(vars(args).values())) for args in runs)


@pytest.fixture(params=["ours", "new"])
def repository(request, tmp_path):
    if request.param == "ours":
        return REPOSITORY
    pyproject = '[project]\nname = "new"\nversion = "1"\n'
    assert init(write(tmp_path / "new", {"pyproject.toml": pyproject, "new.pyx": ""})) == 0
    return tmp_path / "new"


@pytest.mark.parametrize("name", [path.stem for path in WORKFLOWS])
def test_the_plan_gives_what_the_jobs_read_and_a_fork_needs_no_gpu_runner(
    name, repository, tmp_path, monkeypatch
):
    monkeypatch.chdir(repository)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
    plan, fanned_out = JOBS[f"{name}/plan"], 0
    for job in LOADED[name]["jobs"].values():
        if "strategy" not in job:
            continue
        output = re.search(r"needs\.plan\.outputs\.(\w+)", job["strategy"]["matrix"])[1]
        step_id = re.search(r"steps\.(\w+)\.outputs\.matrix", plan["outputs"][output])[1]
        (step,) = (step for step in plan["steps"] if step.get("id") == step_id)
        monkeypatch.setenv("GITHUB_OUTPUT", str(tmp_path / output))
        assert main(arguments(f"{name}/plan", step, BARE)) == 0

        heading, *value, _ = (tmp_path / output).read_text().splitlines()
        assert heading.startswith("matrix<<")
        rows = json.loads("".join(value))["include"]
        read = set(re.findall(r"\bmatrix\.(\w+)", str(job))) - {"PACKAGES"}  # empty means all
        assert rows
        assert all(read <= row.keys() for row in rows)
        assert all(re.match(r"(ubuntu|windows)-(latest|\d)", row["RUNNER"]) for row in rows)
        fanned_out += 1
    assert fanned_out == (1 if name == "nightly" else 2)
    assert (tmp_path / "summary").read_text()


@pytest.mark.parametrize("result", ["success", "failure", "cancelled", "skipped"])
def test_the_status_job_passes_only_if_every_other_job_did(result):
    status = JOBS["ci/status"]
    assert status["if"] == "always()"
    assert {*status["needs"], "status"} == LOADED["ci"]["jobs"].keys()
    done = bash(status["steps"][0]["run"], {"RESULTS": f"success {result} success"})
    assert (done.returncode == 0) == (result == "success")


def test_ci_caches_its_steps_for_each_commit_and_a_release_caches_nothing(tmp_path, monkeypatch):
    caches = [(job, s["with"]) for job, s in STEPS if s.get("uses", "").startswith("actions/cache")]
    assert not [job for job, _ in caches if job.startswith("release/")]
    downloads, steps = (cache for job, cache in caches if job == "ci/build")
    assert steps["key"] == steps["restore-keys"] + "${{ github.sha }}"

    def is_cached(folder, cache):
        folder.mkdir(parents=True, exist_ok=True)
        patterns = cache["path"].replace("${{ runner.temp }}/", "").split()
        return any(folder in tmp_path.glob(pattern) for pattern in patterns)

    (build,) = (step for job, step in COMMANDS if job == "ci/build")
    home = build["env"]["WHEELWELD_CACHE_DIR"].replace("${{ runner.temp }}", str(tmp_path))
    monkeypatch.setenv("WHEELWELD_CACHE_DIR", home)
    assert is_cached(ContainerBuildDir.of("demo cu13", windows=False).steps, steps)
    assert is_cached(CachedBuildDir(cache_folder("builds") / "demo-sdist", Path()).steps, steps)
    assert is_cached(cache_folder("toolkits"), downloads)
    assert is_cached(cache_folder("wheels"), downloads)


@pytest.mark.parametrize("name", [path.stem for path in WORKFLOWS])
def test_a_job_that_runs_out_of_time_still_uploads_its_results(name):
    job = JOBS[f"{name}/test"]
    *_, run, upload = job["steps"]
    assert run["timeout-minutes"] <= job["timeout-minutes"] - 10
    assert (upload["if"], upload["with"]["path"]) == ("always()", "test-results")


def test_no_value_is_pasted_into_a_script():
    assert not [step["run"] for _, step in STEPS if "${{" in step.get("run", "")]


def test_only_the_publishing_job_may_write_and_it_runs_one_script_of_ours():
    assert all(workflow["permissions"] == {} for workflow in LOADED.values())
    writers = [name for name, job in JOBS.items() if "write" in job.get("permissions", {}).values()]
    assert writers == ["release/publish"]
    checkout, *others = JOBS["release/publish"]["steps"]
    script = UPLOAD_SCRIPT.as_posix()
    assert checkout["with"]["sparse-checkout"] == f"/{script}"
    (command,) = (step["run"].split() for step in others if "run" in step)
    folders = [others[1]["with"]["path"], others[-1]["with"]["packages-dir"]]
    assert command == ["python", script, *folders]


def test_a_release_is_a_dry_run_by_default_and_publishes_what_was_tested():
    triggers = LOADED["release"][True]  # YAML 1.1 reads `on` as true
    assert triggers.keys() == {"workflow_dispatch"}
    assert triggers["workflow_dispatch"]["inputs"]["publish"]["default"] is False
    publish = JOBS["release/publish"]
    assert publish["if"] == "inputs.publish"
    assert "test" in publish["needs"]
    assert "artifact-ids" in publish["steps"][2]["with"]
    assert publish["steps"][2] in JOBS["release/test"]["steps"]


def test_publishing_with_no_gpu_test_must_be_asked_for():
    assert LOADED["release"][True]["workflow_dispatch"]["inputs"]["without-gpu"]["default"] is False
    condition = "inputs.publish && vars.GPU_RUNNERS != 'true' && !inputs.without-gpu"
    (refusal,) = (step for step in JOBS["release/plan"]["steps"] if step.get("if") == condition)
    assert bash(refusal["run"], {}).returncode == 1


def test_the_nightly_builds_nothing_and_finds_the_wheels_of_ci():
    nightly = [arguments(job, step, BARE) for job, step in COMMANDS if job.startswith("nightly/")]
    assert [command[0] for command in nightly] == ["matrix", "run", "summary"]
    assert "--wheels" in nightly[1]
    download, _ = (s for s in JOBS["nightly/test"]["steps"] if "run-id" in s.get("with", {}))
    assert download["with"]["name"] == JOBS["ci/join"]["steps"][-1]["with"]["name"]


@pytest.mark.parametrize("earlier", ["123", ""])
def test_the_nightly_blames_against_the_results_that_it_fetched(earlier):
    *_, download, run, upload = JOBS["nightly/test"]["steps"]
    args = make_parser().parse_args(arguments("nightly/test", run, BARE | {"EARLIER": earlier}))
    assert args.blame == (Path(download["with"]["path"]) if earlier else None)
    assert download["with"]["name"] == upload["with"]["name"]


@pytest.mark.parametrize(("job", "run"), [("a", "run=8"), ("a-b", "run=7"), ("new", "")])
def test_each_nightly_job_gets_its_own_latest_results(tmp_path, job, run):
    def output(job, env):
        (step,) = (step for step in JOBS[job]["steps"] if step.get("id") == "earlier")
        done = bash(gh + step["run"], env | {"GITHUB_OUTPUT": str(file := tmp_path / job[-4:])})
        assert done.returncode == 0, done.stderr
        return file.read_text().strip()

    gh = """gh() { case "$*" in
        run*) echo 8; echo 7;;
        */8/*) echo results-a 8;;
        *) echo results-a 7; echo results-a-b 7;;
    esac; }; """
    runs = output("nightly/plan", {"GITHUB_REF_NAME": "main", "GH_REPO": "a/b"})
    assert output("nightly/test", {"ID": job, "RUNS": runs.removeprefix("runs=")}) == run
