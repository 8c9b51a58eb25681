"""Small projects on disk, built with the real command line, toolkits and compilers."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import zipfile
from pathlib import Path

from support.cache import environment, kept
from support.wheels import contents

PROJECTS = Path(__file__).parents[1] / "projects"


def c_module(value, preamble=""):
    """The demo.c of the project c-module, with this C expression as the module's `value`."""
    source = (PROJECTS / "c-module/demo.c").read_text().replace("CUDA_VERSION", value)
    return source.replace("<cuda.h>\n", f"<cuda.h>\n{preamble}\n")


def copy_project(folder, *names):
    """Copy sample projects into `folder`, each over the one before."""
    for name in names:
        shutil.copytree(
            PROJECTS / name,
            folder,
            ignore=shutil.ignore_patterns("__pycache__"),
            copy_function=shutil.copy,  # dated now, as in a new checkout
            dirs_exist_ok=True,
        )
    return folder


def write(folder, files):
    """Bytes are written as they are, and text without its indentation."""
    for name, data in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        text = isinstance(data, str)
        path.write_bytes(textwrap.dedent(data).lstrip("\n").encode() if text else data)
    return Path(folder)


def edit(file, old, new):
    """Replace text that must be in the file."""
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new), encoding="utf-8")


def static_library(folder, value, compiler="cc"):
    """libn.a, whose function `n` returns `value`."""
    write(folder, {"n.c": f"int n(void) {{ return {value}; }}"})
    subprocess.run([compiler, "-fPIC", "-c", "n.c"], cwd=folder, check=True)
    subprocess.run(["ar", "rcs", "libn.a", "n.o"], cwd=folder, check=True)


def snapshot(root):
    """Every file's contents and date, and every folder, to show that nothing was written."""
    return {
        path.relative_to(root).as_posix(): path.is_file()
        and (path.read_bytes(), path.stat().st_mtime_ns)
        for path in root.rglob("*")
    }


def why_the_backend_ran(wheelweld):
    """For the last build; None if it did not."""
    log = max(wheelweld.cache.glob("v2/builds/*/build.log"), key=lambda f: f.stat().st_mtime_ns)
    return log.read_text().partition("\n")[0] if "build_wheel" in log.read_text() else None


class Wheelweld:
    """The command, with a cache of its own in which only the toolkits are shared."""

    def __init__(self, home):
        self.home = home
        self.cache = home / "cache"
        (self.cache / "v2").mkdir(parents=True)
        (self.cache / "v2/toolkits").symlink_to(kept("toolkits-v2", lambda folder: None))
        unset = ("CUDA_PATH", "CUDA_HOME", "GITHUB_STEP_SUMMARY")
        self.variables = {k: v for k, v in os.environ.items() if k not in unset} | {
            "WHEELWELD_CACHE_DIR": str(self.cache),
            # Or every build compiles setuptools and Cython to bytecode again.
            "PYTHONDONTWRITEBYTECODE": "",
            "CFLAGS": "-O0",
            "CXXFLAGS": "-O0",
        }

    def start(self, *arguments, cwd=None, env=None, **options):
        variables = {k: v for k, v in (self.variables | (env or {})).items() if v is not None}
        command = [sys.executable, "-m", "wheelweld", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=cwd or self.home, env=variables, **pipes, **options)

    def run(self, *arguments, status=0, **options):
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate()
        assert process.returncode == status, stdout + stderr
        assert "Traceback" not in stderr or status == 0, stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def build_all(self, project, *arguments, **options):
        """Each package's entry in the JSON report, by name."""
        output = tempfile.mkdtemp(dir=self.home)
        done = self.run("build", project, "--json", "-o", output, *arguments, **options)
        return {entry["package"]: Built(entry) for entry in json.loads(done.stdout)["wheels"]}

    def build(self, project, *arguments, cuda=("13",), **options):
        (built,) = self.build_all(project, *arguments, "--cuda", *cuda, **options).values()
        return built

    def refusal(self, project, *arguments, status=1, cuda=("13",), **options):
        """What a build that must fail says. It must deliver nothing."""
        output = Path(tempfile.mkdtemp(dir=self.home))
        arguments = ("build", project, "-o", output, *arguments, "--cuda", *cuda)
        done = self.run(*arguments, status=status, **options)
        assert not list(output.iterdir())
        return done.stderr


class Built:
    def __init__(self, entry):
        self.entry = entry
        self.wheel = Path(entry["wheel"])
        self.reasons = [build["reason"] for build in entry["builds"]]
        self.reason = self.reasons[-1]
        self.cythonized = sum(build["cythonized"] for build in entry["builds"])
        self.compiled = sum(build["compiled"] for build in entry["builds"])

    def members(self):
        return contents(self.wheel)

    def evaluate(self, expression, module="demo", major=13, beside=()):
        """The value of `expression` with `module` imported from the wheel, under `major`."""
        with tempfile.TemporaryDirectory() as site:
            for built in (self, *beside):
                with zipfile.ZipFile(built.wheel) as archive:
                    archive.extractall(site)
            code = f"import json, {module}; print(json.dumps({expression}))"
            command = [environment(f"cuda-bindings=={major}.*"), "-c", code]
            return json.loads(subprocess.check_output(command, cwd=site))
