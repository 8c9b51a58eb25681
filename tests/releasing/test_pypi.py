"""A verified release is one that PyPI takes."""

import os

import pytest

from support.git import commit_all
from support.wheels import make_sdist, make_wheel
from wheelweld.building.distributions import read_distribution
from wheelweld.config.project import load_package
from wheelweld.releasing.pypi import upload_faults, upload_warnings

NEW = "Metadata-Version: 2.4\nName: demo\nVersion: 1.0\n"


def faults(folder, metadata, files=None):
    wheel = make_wheel(folder, {"@INFO@/METADATA": NEW + metadata, **(files or {})})
    return "\n".join(map(str, upload_faults(load_package(folder), read_distribution(wheel))))


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ("Classifier: Environment :: GPU :: Nvidia Cuda", "'Environment :: GPU :: NVIDIA CUDA'?"),
        ("Classifier: Natural Language :: Ukranian", "use 'Natural Language :: Ukrainian'"),
        (f"Summary: {'long ' * 103}", "over 512 characters"),
        ("Author-email: A <a@example.org>, B <b@nowhere>", "the e-mail address 'b@nowhere'"),
        ("Project-URL: Source, example.org/demo", "the URL 'example.org/demo'"),
        (f"Project-URL: {'x' * 33}, https://example.org", "keep it to 32 characters"),
        ("License-Expression: Apache 2", "'license-expression'"),
        ("License-Expression: MIT\nLicense: MIT", "both License and License-Expression"),
        ("License-File: LICENSE", "a wheel that lacks the licence file 'LICENSE'"),
        ("\n# Title\n\n`open", "not valid reStructuredText (line 3"),
    ],
)
def test_what_pypi_refuses(tmp_path, metadata, message):
    assert message in faults(tmp_path, metadata)


def test_what_pypi_takes(tmp_path):
    metadata = (
        "Classifier: Environment :: GPU :: NVIDIA CUDA\nAuthor-email: A <a@example.org>\n"
        "Project-URL: Source, https://example.org\nLicense-Expression: MIT\n"
        "License-File: doc/LICENSE\nDescription-Content-Type: text/markdown\n\n# Title\n\n`open"
    )
    assert faults(tmp_path, metadata, {"@INFO@/licenses/doc/LICENSE": ""}) == ""


def test_a_private_package_is_let_through_with_a_warning(tmp_path):
    package = load_package(tmp_path)
    sdist = read_distribution(make_sdist(tmp_path, metadata=["Classifier: Private :: Ours"]))
    assert upload_faults(package, sdist) == []
    assert "PyPI will refuse it" in next(upload_warnings(package, sdist))


def test_the_join_refuses_and_warns(repo):
    def replace_plain(files, **options):
        for part in repo.parts.iterdir():
            make_wheel(part, files, name="plain", **options)
            repo.record(part)

    replace_plain({"plain.py": ""}, metadata=["Classifier: Made :: Up"])
    assert "PyPI refuses the classifier 'Made :: Up'" in repo.refusal()

    settings = repo.root / "packages/plain/pyproject.toml"
    settings.write_text(settings.read_text() + "[tool.wheelweld]\nupload-limit-mib = 1")
    repo.commit = commit_all(repo.root)
    repo.all_parts()
    replace_plain({"plain.py": "", "plain.bin": os.urandom(3 * 2**19)})
    assert "any.whl is 1.5 MiB, over PyPI's limit of 1 MiB" in repo.join()["notes"][-1]
