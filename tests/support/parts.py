"""A repository, and parts of its release whose wheels hold Python modules in place of binaries."""

import json
import shutil
import sysconfig
from dataclasses import replace

from merge_wheels import Stamp, merge, stamp_wheel
from support.git import commit_all
from support.wheels import make_sdist, make_wheel
from wheelweld.building.distributions import distribution_files
from wheelweld.cli import main
from wheelweld.files import sha256
from wheelweld.releasing import record

HERE = sysconfig.get_platform()
# No wheel for it runs here, which keeps these tests from installing anything.
LINUX, MACHINE = ("linux-64", "x86_64") if "aarch64" in HERE else ("linux-aarch64", "aarch64")
MANYLINUX = f"manylinux_2_28_{MACHINE}"
STAMPS = {12: Stamp(12, "12.9", "12.9.5", "12.9.4"), 13: Stamp(13, "13.5", "13.5.1", "13.0.3")}
VERSIONS = """
cuda:
  12: {{toolkit: 12.9.1, bindings-floor: 12.9.4}}
  13: {{toolkit: 13.5.1, bindings-floor: 13.0.3}}
python: [{}]
platforms: [{}]
"""


class Repository:
    """The compiled `core` requires the pure `plain`."""

    def __init__(self, root, capsys):
        self.root, self.parts, self.out = root, root / "dist/parts", root / "dist/out"
        self._capsys = capsys

    def declare(self, version="1.0", pythons="3.11, 3.12", platforms=f"{LINUX}, win-64"):
        texts = {
            ".gitignore": "dist\n",
            "ci/versions.yml": VERSIONS.format(pythons, platforms),
            "packages/plain/pyproject.toml": "[project]\nname='plain'\nversion='1.0'\n",
            "packages/core/pyproject.toml": f"[project]\nname='core'\nversion='{version}'\n"
            "[tool.wheelweld]\nper-major = true\n",
        }
        for name, text in texts.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)
        self.version, self.commit = version, commit_all(self.root)
        shutil.rmtree(self.parts, ignore_errors=True)

    def part(
        self,
        python,
        platform,
        *,
        abi=None,
        stamps=None,
        code="",
        pin="==1.0",
        supports="",
        files=lambda major: {},
        split=False,
    ):
        folder, scratch = self.parts / f"{platform}-{python}", self.root / "dist/scratch"
        for old in (folder, scratch):
            shutil.rmtree(old, ignore_errors=True)
        metadata = [f"Requires-Python: {supports}"] if supports else []
        make_sdist(folder, name="plain")
        make_wheel(folder, {"plain.py": ""}, name="plain")
        make_sdist(folder, name="core", version=self.version, metadata=metadata)
        cp = "cp" + python.replace(".", "")
        tag, inputs = f"{abi or f'{cp}-{cp}'}-{platform}", []
        for major, stamp in (stamps or STAMPS).items():
            members = {"core/__init__.py": "", "core/_impl.py": f"MAJOR = {major}\n{code}"}
            members |= files(major)
            requires = [f"plain{pin}"]
            wheel = make_wheel(
                scratch,
                members,
                name="core",
                version=self.version,
                tag=tag,
                requires=requires,
                metadata=metadata,
            )
            built_with = {"commit": self.commit, "python": python, **stamp.built_with}
            inputs.append(
                stamp_wheel(wheel, replace(stamp, built_with=built_with), scratch / f"{major}")
            )
        merge(inputs, folder, split=split)
        self.record(folder)
        return folder

    def record(self, folder, commit=None, imports=None):
        """Vouch for the files in `folder` as they are now, as the part that built them would."""
        entries = {
            path.name: record.Entry(sha256(path), commit or self.commit, imports or {})
            for path in distribution_files(folder)
        }
        record.write(folder, entries)

    def all_parts(self, **options):
        for platform in (MANYLINUX, "win_amd64"):
            for python in ("3.11", "3.12"):
                self.part(python, platform, **options)

    def join(self, *arguments):
        assert self._run(*arguments) == 0, self._capsys.readouterr().err
        return json.loads(self._capsys.readouterr().out)

    def refusal(self, *arguments):
        assert self._run(*arguments) == 1
        assert not (self.out / "SHA256SUMS").exists()
        assert not list(self.out.glob("core-*-cp3*"))
        printed = self._capsys.readouterr()
        assert json.loads(printed.out)["error"] in printed.err
        return printed.err

    def manifest(self):
        return json.loads((self.out / "manifest.json").read_text())

    def _run(self, *arguments):
        return main(
            ["release", "--join", str(self.parts), "-o", str(self.out), "--json", *arguments]
        )
