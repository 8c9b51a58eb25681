"""Fuzzes one of wheelweld's parsers with atheris: `python fuzz/run.py TARGET FOLDER [MINUTES]`.

TARGET is zip, elf, pe, fatbin or cython. It goes on after a fault, until it has used MINUTES of CPU
time (default: 10), earlier runs in FOLDER included. The exit status is 1 if it has found any.

FOLDER/TARGET/ gets `corpus/`, `totals.json`, and in `found/` one input for each place that failed,
with its traceback. Once a fault is fixed, move its input to tests/fuzzing/inputs/TARGET/.
"""

import json
import os
import resource
import subprocess
import sys
import time
import traceback
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / "tools"), str(ROOT / "tests")]

# What each target runs, of wheelweld and its libraries. Coverage of these guides the fuzzer.
COVERED = {
    "zip": ["merge_wheels", "wheelweld", "zipfile"],
    "elf": ["merge_wheels", "wheelweld", "elftools"],
    "pe": ["merge_wheels", "wheelweld", "pefile"],
    "fatbin": ["wheelweld"],
    "cython": ["wheelweld"],
}


def read_totals(home):
    file = home / "totals.json"
    return json.loads(file.read_text()) if file.exists() else {"cpu_seconds": 0, "executions": 0}


def write_totals(home, totals):
    (home / "totals.new").write_text(json.dumps(totals))
    (home / "totals.new").replace(home / "totals.json")


def fuzz(target, home, seconds):
    """Runs in a process of its own, which a crash in native code ends."""
    import atheris

    sys.modules.pop("zipfile", None)  # or it would not be instrumented
    with atheris.instrument_imports(include=COVERED[target]):
        import elftools.elf.elffile  # noqa: F401

        import wheelweld.pe_tables  # noqa: F401
        from support import fuzz_targets

    resource.setrlimit(resource.RLIMIT_AS, (fuzz_targets.MOST_BYTES,) * 2)
    totals, counted = read_totals(home), time.process_time()

    def try_one(data):
        nonlocal counted
        try:
            with fuzz_targets.time_limit():
                fuzz_targets.TARGETS[target](data)
        except (Exception, fuzz_targets.TooSlowError) as error:
            keep(home / "found", data, error)
        totals["executions"] += 1
        if (now := time.process_time()) > counted + 1:
            totals["cpu_seconds"] += now - counted
            counted = now
            write_totals(home, totals)
            if totals["cpu_seconds"] >= seconds:
                os._exit(0)

    # libFuzzer's own limits are on wall time, and cannot be switched off.
    flags = ["-timeout=86400", "-report_slow_units=86400", f"-artifact_prefix={home / 'found'}/"]
    atheris.Setup([sys.argv[0], *flags, str(home / "corpus")], try_one)
    atheris.Fuzz()


def keep(folder, data, error):
    """The shortest input for each kind of error and line of wheelweld that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    last = [frame for frame in frames if frame.filename.startswith(str(ROOT / "tools"))][-1:]
    place = "".join(f"-{Path(frame.filename).stem}-{frame.name}" for frame in last)
    file = folder / f"{type(error).__name__}{place}".replace("<", "").replace(">", "")
    if not file.exists() or len(data) < file.stat().st_size:
        file.write_bytes(data)
        file.with_suffix(".txt").write_text("".join(traceback.format_exception(error, limit=-20)))


def main(target, folder, minutes="10", *, is_child=False):
    home, seconds = Path(folder, target), 60 * float(minutes)
    if is_child:
        fuzz(target, home, seconds)
    if not (home / "corpus").exists():
        from seeds import make_seeds

        seeds = make_seeds(target)
        (home / "corpus").mkdir(parents=True)
        for number, seed in enumerate(seeds):
            (home / f"corpus/seed-{number}").write_bytes(seed)
    (home / "found").mkdir(exist_ok=True)
    while (before := read_totals(home))["cpu_seconds"] < seconds:
        command = [sys.executable, __file__, target, folder, minutes]
        subprocess.run(command, env=os.environ | {"FUZZ_CHILD": "1"})
        if read_totals(home) == before:
            sys.exit("error: the fuzzer ended before it had tried anything")
    found = sorted(file.name for file in (home / "found").iterdir() if not file.suffix)
    print(target, read_totals(home), *found, sep="\n")
    return bool(found)


if __name__ == "__main__":
    if not 3 <= len(sys.argv) <= 4 or sys.argv[1] not in COVERED:
        sys.exit(__doc__)
    sys.exit(main(*sys.argv[1:], is_child="FUZZ_CHILD" in os.environ))
