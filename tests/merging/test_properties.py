"""Seeded random wheels: the merge keeps every file, and damage never gets through."""

import random
import subprocess
import sys
import zipfile

import pytest
from wheel.wheelfile import WheelFile

from merge_wheels import MergeError, files_under, merge
from support.merging import Site, make_inputs
from support.wheels import Executable, contents

ROOTS = ["pkg", "ns/one", "ns/two"]
FOLDERS = ["", "/sub", "/sub/deep", "/data.d", "/spaced é"]
MODULES = ["a.py", "b.py", "sub.py", "__init__.py", "_c.abi3.so", "_d.cp311-win_amd64.pyd"]
OTHERS = ["a.pyi", "a.pxd", "py.typed", "x.h", "x.txt", ".hidden", "libx.so.1", "q,r"]
REWRITTEN = ("/METADATA", "/WHEEL", "/RECORD")


def random_project(rng, majors):
    def variants(partial):
        kind = rng.choice(["same", "same", "differs", "mixed"])

        def value(major):
            if kind == "differs":
                return major
            return rng.randrange(2) if kind == "mixed" else 0

        values = {
            major: f"V = {value(major)}" for major in majors if not partial or rng.random() < 0.6
        }
        wrap = Executable if rng.random() < 0.1 else bytes
        return {major: wrap(text.encode()) for major, text in values.items()}

    files = {"_vouch.abi3.so": "@MAJOR@", "top.py": variants(rng.random() < 0.3)}
    for root in rng.sample(ROOTS, rng.randint(1, 3)):
        names = MODULES + OTHERS[: rng.choice([0, 3, len(OTHERS)])]
        folders = FOLDERS[: rng.choice([1, 3, len(FOLDERS)])]
        for _ in range(rng.randint(0, 12)):
            path = f"{root}{rng.choice(folders)}/{rng.choice(names)}"
            files[path] = variants(rng.random() < 0.25)
        files[f"{root}/__init__.py"] = variants(False)
    return files


@pytest.mark.parametrize("seed", range(10))
def test_every_file_reads_the_same_under_its_major(tmp_path, seed):
    rng = random.Random(seed)
    for _ in range(15):
        majors = sorted(rng.sample(range(11, 16), rng.randint(1, 4)))
        inputs = make_inputs(tmp_path, random_project(rng, majors), majors)
        compact = rng.random() < 0.5
        wheel = merge(inputs, tmp_path / "out", compact=compact).wheel
        again = merge(inputs[::-1], tmp_path / "again", compact=compact).wheel
        assert again.read_bytes() == wheel.read_bytes()
        with WheelFile(wheel) as result:  # checks RECORD as it reads
            members = {
                name: (result.read(name), result.getinfo(name)) for name in result.namelist()
            }
        for major, source in zip(majors, inputs, strict=True):
            view = files_under(wheel, major)
            with zipfile.ZipFile(source) as original:
                assert view.keys() - {"pkg-1.0.dist-info/entry_points.txt"} == {
                    *original.namelist()
                }
                for info in original.infolist():
                    data, stored = members[view[info.filename]]
                    assert data == original.read(info) or info.filename.endswith(REWRITTEN)
                    assert stored.external_attr >> 16 & 1 == info.external_attr >> 16 & 1


SURVEY = """
    import importlib, importlib.util
    for name in {names}:
        try: found = bool(importlib.util.find_spec(name))
        except ModuleNotFoundError: found = False
        try: module = importlib.import_module(name)
        except ModuleNotFoundError: module = None
        print(name, found, getattr(module, "V", None), hasattr(module, "__path__"))
"""


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_every_module_imports_the_same_under_its_major(tmp_path, seed, compact):
    files = random_project(random.Random(seed), (12, 13))
    files = {path: data for path, data in files.items() if path.endswith((".py", ".txt", ".h"))}
    files["top.py"] = "V = @MAJOR@"
    stems = {path[:-3].removesuffix("/__init__") for path in files if path.endswith(".py")}
    code = SURVEY.format(names=sorted(stem.replace("/", ".") for stem in stems if "." not in stem))
    inputs = make_inputs(tmp_path, files)
    site = Site(tmp_path / "merged").install(merge(inputs, tmp_path / "out", compact=compact).wheel)
    for major, wheel in zip((12, 13), inputs, strict=True):
        plain = Site(tmp_path / f"plain{major}").install(wheel)
        assert site.run(major, code) == plain.run(major, code)


def damaged(rng, data):
    at, size = rng.randrange(len(data)), rng.choice([1, 1, 2, 4, 30])
    return rng.choice(
        [
            data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :],
            data[:at] + rng.randbytes(size) + data[at + size :],
            data[:at] + b"\xff" * size + data[at + size :],
            data[:at] + data[at + size :],
            data[:at] + rng.randbytes(size) + data[at:],
            data[:at],
        ]
    )


@pytest.mark.parametrize("seed", range(10))
def test_damage_is_refused_or_harmless(tmp_path, seed):
    """A zip has fields that nobody reads, such as dates. Damage there must change no file."""
    rng = random.Random(seed)
    inputs = make_inputs(tmp_path, random_project(rng, (12, 13)))
    expected = contents(merge(inputs, tmp_path / "sound").wheel)
    victim = rng.choice(inputs)
    sound, refusals = victim.read_bytes(), []
    for _ in range(100):
        victim.write_bytes(damaged(rng, sound))
        try:
            wheel = merge(inputs, tmp_path / "out").wheel
        except MergeError as error:
            refusals.append(str(error))
        else:
            assert contents(wheel) == expected
            wheel.unlink()
    assert len(refusals) > 70
    assert all(str(victim) in message for message in refusals)
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("seed", range(4))
def test_a_sound_zip_of_damaged_files_never_gives_a_traceback(tmp_path, seed):
    rng = random.Random(seed)
    with open(sys.executable, "rb") as python:
        binary = python.read(20_000)
    sound = {
        "@INFO@/METADATA": b"Metadata-Version: 2.1\nName: pkg\nVersion: 1.0\n"
        b"Requires-Dist: cuda-bindings>=12.1,<14\nRequires-Dist: a[b]; extra == 'c'\n\nText",
        "@INFO@/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n",
        "@INFO@/entry_points.txt": b"[console_scripts]\na = pkg:main\n",
        "@INFO@/wheelweld-stamp.json": b'{"format": 1, "cuda_major": 13, "toolkit": "13.0", '
        b'"bindings": "13.0.1", "bindings_floor": "13.0", "built_with": {}}',
        "pkg/__init__.py": b"# coding: utf-8\nfrom __future__ import annotations\n",
        "pkg/_m.abi3.so": binary,
    }
    outcomes = set()
    for _ in range(60):
        path = rng.choice(list(sound))
        head, tail = sound[path][:1000], sound[path][1000:]
        files = {name: {12: data, 13: data} for name, data in sound.items()}
        files["@INFO@/wheelweld-stamp.json"][12] = None
        files[path][13] = damaged(rng, head) + tail
        try:
            merge(make_inputs(tmp_path, files | {"_v.abi3.so": "@MAJOR@"}), tmp_path / "out")
            outcomes.add("merged")
        except MergeError:
            outcomes.add("refused")
    assert outcomes == {"merged", "refused"}


def test_the_result_is_the_same_without_isal(tmp_path):
    files = random_project(random.Random(0), (12, 13)) | {"pkg.libs/big": bytes(3_000_000)}
    inputs = make_inputs(tmp_path, files)
    code = "import sys; sys.modules['isal'] = None; import merge_wheels.__main__"
    subprocess.run([sys.executable, "-c", code, *inputs, "-o", tmp_path / "zlib"], check=True)
    wheel = merge(inputs, tmp_path / "out").wheel
    assert (tmp_path / "zlib" / wheel.name).read_bytes() == wheel.read_bytes()
