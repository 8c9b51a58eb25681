"""Released wheels, from the index."""

import pytest

from merge_wheels import Variant
from support.audits import findings, make_wheel
from support.cache import download_wheel
from support.wheels import contents
from wheelweld.checking.archive import open_archive
from wheelweld.checking.cython.modules import Modules
from wheelweld.checking.flow import check
from wheelweld.checking.known_names import TORCH_CUDA_SYMBOLS, matches
from wheelweld.checking.views import read_wheel

pytestmark = pytest.mark.tier("slow")

PLATFORMS = ["manylinux_2_28_x86_64", "manylinux_2_28_aarch64", "win_amd64"]


def released(requirement, platform="win_amd64"):
    return download_wheel(requirement, platform, "3.11")


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("release", ["12.9.11", "13.5.1"])
def test_cuda_bindings_gives_no_false_alarm(release, platform):
    assert findings(released(f"cuda-bindings=={release}", platform)) == []


@pytest.mark.parametrize("platform", ["manylinux_2_28_x86_64", "win_amd64"])
def test_cuda_core_hides_its_types_and_pxd_files_and_has_no_other_fault(platform):
    # On Windows its tensor bridge takes its symbols from torch_cpu.dll.
    against = [released("torch==2.9.1")] if platform == "win_amd64" else []
    (report,) = check([released("cuda-core==1.3.1", platform)], against=against)
    assert report.variants == (Variant(12), Variant(13))
    assert [(finding.code, finding.file) for finding in report.findings] == [
        ("hidden-types", "cuda/core/cu12/_build_info.pyi"),
        ("hidden-pxd", "cuda/core/cu12/__init__.pxd"),
    ]


def test_a_module_whose_start_up_code_pushes_arguments_is_read():
    with open_archive(released("cuda-core==0.4.2", PLATFORMS[0])) as archive:
        modules = Modules(archive, read_wheel(archive).view_for(Variant(13)))
        imports = modules.compiled("cuda/core/experimental/_memoryview").start_up.imports
    (symbols,) = imports.values()
    assert symbols.by_name(()) == {"CU_CONTEXT_INVALID": "CUcontext"}


@pytest.mark.parametrize(
    ("requirement", "platform"),
    [
        ("preshed==3.0.8", "manylinux2014_x86_64"),  # Cython 0.29
        ("lxml==4.9.3", "win_amd64"),  # 0.29, with an _api.h file
        ("cuda-core==1.0.0", PLATFORMS[0]),  # 3.2
        ("h5py==3.16.0", PLATFORMS[1]),  # 3.2
        ("numpy==2.4.6", "win_amd64"),  # 3.2
        ("av==18.1.1", PLATFORMS[0]),  # 3.3, for the limited API
        ("gevent==26.9.0", PLATFORMS[0]),  # 3.3, with assertions
        ("gevent==26.9.0", "win_amd64"),
    ],
)
def test_every_module_is_read_and_finds_what_it_cimports_in_its_own_wheel(requirement, platform):
    compared = 0
    with open_archive(released(requirement, platform)) as archive:
        view = read_wheel(archive).views[-1]
        modules = Modules(archive, view)
        for module in filter(modules.compiled, view.extension_modules):
            modules.require_read(module, view.variant)
            start_up = modules.compiled(module).start_up
            assert not start_up.has_unknown_sources
            for source in {*start_up.imports, *start_up.imported_types}:
                if (path := source.replace(".", "/")) in view.extension_modules:
                    assert source not in start_up.unread_sources
                    symbols = start_up.imports[source].by_name(modules.exports(path))
                    types = start_up.imported_types[source]
                    assert not modules.mismatch(path, symbols, types, archive)
                    compared += 1
    assert compared


@pytest.mark.parametrize("platform", ["win_amd64", "manylinux2014_aarch64"])
@pytest.mark.parametrize(
    ("text", "provider"),
    [(b"has wrong signature", "murmurhash==1.0.16"), (b"size changed", "cymem==2.0.16")],
)
def test_a_reworded_message_is_noticed_on_other_platforms(tmp_path, platform, text, provider):
    user, against = released("preshed==3.0.16", platform), [released(provider, platform)]
    assert findings(user, against=against) == findings(user)
    files = {
        name: data.replace(text, text.upper())
        for name, data in contents(user).items()
        if ".dist-info" not in name
    }
    reworded = make_wheel(tmp_path, files, name="preshed", tag=f"cp311-cp311-{platform}")
    assert "unread-abi" in dict(findings(reworded, against=against))


def test_no_symbol_of_torchs_cpu_library_is_taken_for_one_of_its_cuda_library():
    with open_archive(released("torch==2.14.1")) as torch:
        exports = torch.binary("torch/lib/torch_cpu.dll").exports
    assert "aoti_torch_device_type_cuda" in exports
    assert [name for name in exports if matches(name, TORCH_CUDA_SYMBOLS)] == []
