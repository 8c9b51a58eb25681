"""The user's settings for pip and uv hold, and what is resolved is what is fetched."""

import os

import pytest

from support.index import serve_index
from support.projects import write
from support.wheels import make_sdist, make_wheel
from wheelweld.config.platforms import PLATFORMS
from wheelweld.config.targets import Target
from wheelweld.environments.downloads import fetch_wheel, resolve
from wheelweld.environments.index_settings import pip_settings
from wheelweld.environments.uv import UnresolvableError, resolver_settings
from wheelweld.errors import WheelweldError

LINUX = Target(PLATFORMS["linux-64"], "3.12")


def releases(folder, *versions):
    for version in versions:
        make_wheel(folder, {"demo.py": folder.name}, version=version)
    return folder


def version_of_demo(*options, **more):
    return resolve(["demo"], LINUX, *options, purpose="resolve", **more)["demo"].version


def test_the_file_that_wins_for_pip_wins(tmp_path, monkeypatch):
    def setting(value, section="global"):
        return f"[{section}]\nindex-url = {value}"

    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "site"))
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "a venv"))
    write(tmp_path, {"site/pip/pip.conf": setting("site")})
    assert pip_settings()["index-url"] == "site"
    write(tmp_path, {"a venv/pip.conf": setting("venv")})
    assert pip_settings()["index-url"] == "venv"
    write(tmp_path, {"config/pip/pip.conf": setting("user", "install")})
    assert pip_settings()["index-url"] == "user"


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ("", ["site", "legacy", "user", "user"]),
        ("missing.conf", ["site", "legacy", "user", "user"]),
        ("chosen.conf", ["site", "site", "site", "chosen"]),
        (os.devnull, [None, None, None, None]),
    ],
)
def test_each_file_overrides_those_before_it(tmp_path, monkeypatch, chosen, expected):
    options = ["an-option", "a-second", "a-third", "a-fourth", "index-url"]
    files = {"site": "site/pip/pip.conf", "legacy": "home/.pip/pip.conf"}
    files |= {"user": "config/pip/pip.conf", "chosen": "chosen.conf"}
    for number, (value, name) in enumerate(files.items()):
        lines = (f"{option.upper().replace('-', '_')} = {value}" for option in options[number:])
        write(tmp_path, {name: "\n".join(["[global]", *lines, "[download]", "an-option = other"])})
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "site"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PIP_INDEX_URL", "variable")
    monkeypatch.setenv("PIP_CONFIG_FILE", chosen)
    assert list(map(pip_settings().get, options)) == [*expected, "variable"]


def test_a_file_that_pip_cannot_read_is_named(tmp_path):
    write(tmp_path, {"config/pip/pip.conf": "index-url = no section"})
    with pytest.raises(WheelweldError, match=r"(?s)no section headers.*pip\.conf"):
        pip_settings()


def test_no_index_leaves_only_the_links(tmp_path, monkeypatch):
    releases(tmp_path / "vetted", "1.0")
    make_wheel(tmp_path / "index", {}, name="other")
    with serve_index(releases(tmp_path / "index", "2.0")) as url:
        conf = f"[global]\nindex-url = {url}\nno-index = yes\nfind-links =\n vetted\n missing"
        write(tmp_path, {"config/pip/pip.conf": conf})
        assert fetch_wheel("demo", LINUX) == tmp_path / "vetted/demo-1.0-py3-none-any.whl"
        with pytest.raises(UnresolvableError):
            fetch_wheel("other", LINUX)


def test_pips_extra_index_offers_its_releases_beside_the_others(tmp_path, monkeypatch):
    main, extra = releases(tmp_path / "main", "2.0"), releases(tmp_path / "extra", "1.0")
    with serve_index(main) as main_url, serve_index(extra) as extra_url:
        monkeypatch.setenv("PIP_INDEX_URL", main_url)
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", extra_url)
        assert version_of_demo() == "2.0"
        monkeypatch.setenv("UV_INDEX_STRATEGY", "first-index")
        assert version_of_demo() == "1.0"
        monkeypatch.setenv("UV_DEFAULT_INDEX", extra_url)
        monkeypatch.delenv("UV_INDEX_STRATEGY")
        assert version_of_demo() == "1.0"


def test_every_constraint_holds_at_once(tmp_path, monkeypatch):
    folder = tmp_path / "a folder"
    releases(tmp_path / "links", "1", "2", "3", "4", "5")
    write(folder, {f"{n}.txt": f"demo!={n}" for n in (2, 3, 4, 5)})
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", "../links")
    monkeypatch.setenv("PIP_CONSTRAINT", "5.txt")
    monkeypatch.setenv("UV_CONSTRAINT", "4.txt")
    monkeypatch.setenv("PIP_BUILD_CONSTRAINT", "2.txt")
    ours = f"--constraint={(folder / '3.txt').as_uri()}"
    assert version_of_demo(ours) == "2"
    assert version_of_demo(ours, for_build=True) == "1"


def test_the_key_follows_the_text_of_every_file(tmp_path, monkeypatch):
    write(tmp_path, {"c.txt": "-c more/d.txt", "more/d.txt": "-r ../c.txt"})
    monkeypatch.setenv("UV_CONSTRAINT", "c.txt")
    keys = [resolver_settings(), resolver_settings()]
    for name in ("more/d.txt", "config/uv/uv.toml"):
        write(tmp_path, {name: "# edited"})
        keys.append(resolver_settings())
    assert [keys.index(key) for key in keys] == [0, 0, 2, 3]


def test_the_wheel_comes_from_the_index_that_resolved_it(tmp_path, monkeypatch):
    public, private = releases(tmp_path / "public", "1.0"), releases(tmp_path / "private", "1.0")
    with serve_index(public) as public_url, serve_index(private, "me:se/cret") as private_url:
        monkeypatch.setenv("PIP_INDEX_URL", public_url)
        assert fetch_wheel("demo", LINUX).read_bytes() == next(public.iterdir()).read_bytes()
        monkeypatch.setenv("UV_INDEX", f"our-own={private_url}")
        monkeypatch.setenv("UV_INDEX_OUR_OWN_USERNAME", "me")
        monkeypatch.setenv("UV_INDEX_OUR_OWN_PASSWORD", "se/cret")
        assert fetch_wheel("demo", LINUX).read_bytes() == next(private.iterdir()).read_bytes()


def test_a_wheel_with_another_hash_is_refused(tmp_path, monkeypatch):
    with serve_index(releases(tmp_path / "index", "1.0"), tamper=True) as url:
        monkeypatch.setenv("UV_DEFAULT_INDEX", url)
        with pytest.raises(WheelweldError, match=r"(?i)sha256"):
            fetch_wheel("demo", LINUX)
    assert not list(tmp_path.glob("cache/**/*.whl"))


def test_each_target_gets_its_best_wheel(tmp_path, monkeypatch):
    expected = {
        ("linux-64", "3.14"): "cp314-cp314-manylinux_2_28_x86_64",
        ("linux-64", "3.14t"): "cp314-cp314t-manylinux2014_x86_64",
        ("linux-aarch64", "3.12"): "py3-none-any",
        ("win-64", "3.12"): "cp39-abi3-win_amd64",
    }
    for tag in (*expected.values(), "cp314-cp314-manylinux_2_39_x86_64"):
        make_wheel(tmp_path / "index", {}, tag=tag)
    make_sdist(tmp_path / "index")
    with serve_index(tmp_path / "index") as url:
        monkeypatch.setenv("UV_DEFAULT_INDEX", url)
        for (platform, python), tag in expected.items():
            pin = resolve(["demo"], Target(PLATFORMS[platform], python), purpose="resolve")["demo"]
            assert pin.wheel.file_name == f"demo-1.0-{tag}.whl"
        assert fetch_wheel("demo", Target(PLATFORMS["win-64"], "3.12")).is_file()
