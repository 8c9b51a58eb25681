import pytest

from support.audits import PYD, SO, WINDOWS, elf, findings, make_wheel, pe
from support.tiny_c import compile_library
from wheelweld.checking.flow import check
from wheelweld.errors import UsageError, WheelweldError

EXT, WIN_EXT = f"demo/_ext{SO}", f"demo/_ext{PYD}"


def windows_provider(folder, version, exports):
    files = {"torch/lib/torch_cpu.dll": pe(exports=exports)}
    return make_wheel(folder, files, name="torch", version=version, tag=WINDOWS)


def messages(wheel, *providers):
    (report,) = check([wheel], against=providers)
    assert {finding.code for finding in report.findings} <= {"missing-symbol"}
    return {finding.file: finding.message for finding in report.findings}


def test_each_release_of_a_provider_is_compared_on_its_own(tmp_path):
    wheel = make_wheel(tmp_path, {WIN_EXT: pe("torch_cpu.dll old new")}, tag=WINDOWS)
    old, new = windows_provider(tmp_path, "1", "old"), windows_provider(tmp_path, "2", "old new")
    assert messages(wheel, new, old) == {
        WIN_EXT: f"takes new from torch_cpu.dll, which in {old.name} has no such export"
    }


def test_long_tables_are_read_to_their_end(tmp_path):
    many = " ".join(f"f{i:05}" for i in range(10_000))
    module = pe(f"torch_cpu.dll {many} last", "MSVCP140.dll")
    wheel = make_wheel(tmp_path, {WIN_EXT: module}, tag=WINDOWS)
    (report,) = check([wheel], against=[windows_provider(tmp_path, "1", many)])
    assert [finding.code for finding in report.findings] == ["bare-msvcp", "missing-symbol"]
    assert report.findings[1].message.startswith("takes last from torch_cpu.dll")


def test_a_bundled_dll_is_compared_with_no_flag(tmp_path):
    files = {WIN_EXT: pe("a.dll f g"), "demo/a.dll": pe(exports="f")}
    assert findings(make_wheel(tmp_path, files, tag=WINDOWS)) == [("missing-symbol", WIN_EXT)]


def test_a_library_that_the_provider_lacks(tmp_path):
    wheel = make_wheel(tmp_path, {WIN_EXT: pe("torch_python.dll")}, tag=WINDOWS)
    provider = windows_provider(tmp_path, "1", "f")
    assert findings(wheel, against=[provider]) == [("missing-library", WIN_EXT)]


def test_linux_symbols(tmp_path):
    libraries = {
        "base/libbase.so": elf("libdeep.so", exports="base_open", runpath="$ORIGIN"),
        "base/libdeep.so": elf(exports="deep"),
        "base/libgpu.so": elf(exports="base_gpu"),
    }
    modules = {
        "sound": elf("libbase.so", "libc.so.6", imports="base_open deep PyErr_Clear"),
        "too_new": elf("libbase.so", imports="base_open novel"),
        "wrong_library": elf("libbase.so", imports="base_gpu"),
        "with_driver": elf("libbase.so", "libcuda.so.1", imports="base_open cuInit"),
        "with_driver_too_new": elf("libbase.so", "libcuda.so.1", imports="base_close cuInit"),
        "global_lookup": elf(imports="base_gpu"),
        "global_lookup_too_new": elf("libother.so", imports="base_close unrelated_name"),
    }
    files = {f"{name}/_ext{SO}": data for name, data in modules.items()}
    files["demo/__init__.py"] = "import base; base.load_library()"
    wheel = make_wheel(tmp_path, files, requires=["other"])
    found = messages(wheel, make_wheel(tmp_path, libraries, name="base"))
    assert {
        file.removesuffix(f"/_ext{SO}"): text.partition(" in ")[0] for file, text in found.items()
    } == {
        "too_new": "needs novel, not exported by libbase.so",
        "wrong_library": "needs base_gpu, not exported by libbase.so",
        "with_driver_too_new": "needs base_close, not exported by libbase.so",
        "global_lookup_too_new": "needs base_close, not exported by any library",
    }


@pytest.mark.parametrize(("binding", "is_reported"), [("weak", False), ("used", True)])
def test_inline_code_does_not_make_a_namespace_the_providers(tmp_path, binding, is_reported):
    """As with librmm, which includes the headers of a logger that is in a third wheel."""
    source = f"__attribute__(({binding})) void _ZN6logger5levelEv(void) {{}}"
    provider = make_wheel(tmp_path, {"base/libbase.so": compile_library(source)}, name="base")
    files = {
        f"demo/_ext{SO}": elf("libbase.so", "liblogger.so", imports="_ZN6logger5flushEv"),
        "demo/__init__.py": "import base; base.load_library()",
    }
    wheel = make_wheel(tmp_path, files, requires=["base", "logger"])
    assert bool(messages(wheel, provider)) is is_reported


def test_a_provider_for_another_platform_is_refused(tmp_path):
    with pytest.raises(UsageError, match="none of the checked wheels"):
        check([make_wheel(tmp_path, {EXT: elf()})], against=[windows_provider(tmp_path, "1", "f")])


def test_a_damaged_provider_is_an_error_and_not_the_wheels_fault(tmp_path):
    files = {"torch/lib/torch_cpu.dll": pe()[:600]}
    provider = make_wheel(tmp_path, files, name="torch", tag=WINDOWS)
    wheel = make_wheel(tmp_path, {WIN_EXT: pe("torch_cpu.dll")}, tag=WINDOWS)
    with pytest.raises(WheelweldError, match=r"torch-1\.0.*torch_cpu\.dll cannot be read"):
        check([wheel], against=[provider])
