"""Stamped wheels, whose selector has a choice to make."""

from packaging.metadata import Metadata

from merge_wheels import Stamp, merge, stamp_wheel
from support.merging import Site, make_inputs
from support.wheels import contents

WHICH = "import pkg.mod; print(pkg.mod.MAJOR)"


def blas(major):
    return f"libblas.so.{major}"


def stamped(folder, files, *, bindings=False, links=False, **options):
    def stamp(major):
        floor = f"{major}.0.1" if bindings else None
        libraries = {blas(major): "cublas"} if links else {}
        return Stamp(major, f"{major}.5", floor, floor, libraries=libraries)

    wheels = zip((12, 13), make_inputs(folder, files, **options), strict=True)
    return [stamp_wheel(wheel, stamp(major), folder / f"stamped{major}") for major, wheel in wheels]


def installed(folder, wheel):
    return Site(folder / "site").install(wheel)


def requirements(wheel):
    metadata = Metadata.from_email(contents(wheel)["pkg-1.0.dist-info/METADATA"])
    return list(map(str, metadata.requires_dist or ())), metadata.provides_extra


def other_wheel(tmp_path, majors=(12, 13), *, floor=False, files=()):
    inputs = make_inputs(
        tmp_path / "o", {"other.py": "MAJOR = @MAJOR@", **dict(files)}, majors, name="other"
    )
    bindings = [f"{major}.0.1" if floor else None for major in majors]
    stamps = (Stamp(m, f"{m}.5", b, b) for m, b in zip(majors, bindings, strict=True))
    wheels = [stamp_wheel(w, s, tmp_path / s.toolkit) for w, s in zip(inputs, stamps, strict=True)]
    return merge(wheels, tmp_path / "o/out").wheel


def majors_and_warnings(site, first, second, bindings=None):
    code = f"import {first} as a, {second} as b; print(a.MAJOR, b.MAJOR)"
    done = site.command(bindings, "-c", code)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip(), done.stderr
