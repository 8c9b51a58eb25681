"""The compiler that nvcc gets. The toolkit is one header, which rejects this machine's gcc."""

import os
import shutil
import sysconfig

import pytest

from support.projects import write
from wheelweld.console import Progress
from wheelweld.cuda import pins
from wheelweld.cuda.host_compiler import host_compiler
from wheelweld.cuda.toolkit import Toolkit
from wheelweld.errors import WheelweldError

pytestmark = pytest.mark.skipif(
    sysconfig.get_platform() != "linux-x86_64", reason="needs Linux on x86_64"
)


@pytest.fixture
def chosen(tmp_path, monkeypatch):
    """A gcc that is fetched only lists its packages."""
    monkeypatch.setenv("WHEELWELD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(
        "wheelweld.cuda.conda_forge.install_pinned",
        lambda packages, draft, final: write(draft, {"packages": repr(packages)}),
    )

    def chosen(newest=14, **variables):
        refusal = f"unsupported GNU version! gcc versions later than {newest} are not supported!"
        write(tmp_path, {"include/crt/host_config.h": f"#error -- {refusal} The nvcc flag"})
        variables = {"PATH": os.environ["PATH"], **variables}
        return host_compiler(Toolkit(tmp_path, "13.0"), variables, Progress())

    return chosen


@pytest.mark.parametrize(("newest", "fetched"), [(12, 12), (13, 13), (14, 14), (99, 14)])
def test_the_newest_pinned_gcc_that_nvcc_accepts_is_fetched(chosen, tmp_path, newest, fetched):
    packages = (tmp_path / chosen(newest)).with_name("packages").read_text()
    assert packages == repr(pins.pinned_sets()[pins.nvcc_host_set("linux-64", fetched)])
    assert f"/gxx_impl_linux-64-{fetched}." in packages


def test_a_toolkit_that_is_older_than_every_pinned_gcc(chosen):
    with pytest.raises(WheelweldError, match="needs gcc 8 or older") as raised:
        chosen(8)
    assert "CUDAHOSTCXX" in raised.value.fix


@pytest.mark.parametrize("variable", ["CUDAHOSTCXX", "NVCC_CCBIN", "CXX"])
def test_with_the_check_off_a_named_compiler_is_still_used(chosen, variable):
    unchecked = {"NVCC_APPEND_FLAGS": "-allow-unsupported-compiler"}
    assert chosen(**unchecked) is None
    assert chosen(**unchecked, **{variable: "g++"}) == shutil.which("g++")


def test_a_folder_names_the_compiler_in_it(chosen, tmp_path):
    compiler = write(tmp_path, {"bin/g++": "#!/bin/sh\n"}) / "bin/g++"
    compiler.chmod(0o755)
    assert chosen(NVCC_CCBIN=str(compiler.parent)) == str(compiler)


@pytest.mark.parametrize("command", ["g++-99", "/nowhere/g++", "{tmp_path}/ccache g++-99"])
def test_no_other_compiler_stands_in_for_one_that_is_missing(chosen, tmp_path, command):
    (write(tmp_path, {"ccache": "#!/bin/sh\n"}) / "ccache").chmod(0o755)
    with pytest.raises(WheelweldError, match=r"CUDAHOSTCXX is .*, which is not installed"):
        chosen(CUDAHOSTCXX=command.format(tmp_path=tmp_path))
