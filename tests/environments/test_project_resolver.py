"""Installs that follow a uv project, with the real uv and indexes of our own."""

import subprocess
import sys

import pytest
from packaging.requirements import Requirement
from uv import find_uv_bin

from merge_wheels import Variant
from support.git import commit_all
from support.index import serve_index
from support.projects import copy_project, write
from support.torches import make_torch
from support.wheels import make_wheel
from wheelweld.config.project import find_project
from wheelweld.config.versions import Cuda
from wheelweld.cuda.torch import TorchChoice
from wheelweld.environments.project_resolver import ProjectResolver
from wheelweld.environments.pythons import find_python
from wheelweld.environments.virtual import Environment, pinned_by_file

slow = pytest.mark.tier("slow")


def release(folder, name, version, *requires):
    files = {f"{name.replace('-', '_')}.py": f"{folder.name} {version}"}
    return make_wheel(folder, files, name=name, version=version, requires=requires)


@pytest.fixture
def public(tmp_path, monkeypatch):
    """The index that pip is set up for."""
    folder = tmp_path / "public"
    for name, versions in {"a": "1 2", "b": "1 2", "cuda-bindings": "12.9 13.5"}.items():
        for version in versions.split():
            release(folder, name, version)
    with serve_index(folder) as url:
        monkeypatch.setenv("PIP_INDEX_URL", url)
        yield url


@pytest.fixture
def project(tmp_path, public):
    """Writes a pyproject.toml, locks it if given `uv lock`'s options, and gives its resolver."""

    def project(dependencies, more="", lock=None, major=12):
        text = f"[project]\nname = 'demo'\nversion = '1'\ndependencies = {dependencies}\n{more}"
        root = write(tmp_path / "a project", {"pyproject.toml": text})
        if lock is not None:
            command = [find_uv_bin(), "lock", "-q", f"--default-index={public}", *lock]
            subprocess.run([*command, "--python", sys.executable], cwd=root, check=True)
        return ProjectResolver(find_project(root).packages, Variant(major))

    return project


@pytest.fixture
def install(tmp_path):
    """Gives where each module came from."""

    def install(resolver, *requirements, **options):
        environment = Environment.create(tmp_path / "env", find_python())
        resolver.install(environment, requirements, purpose="install", **options)
        return {f.stem: f.read_text() for f in environment.site_packages.glob("[a-z]*.py")}

    return install


def test_the_lock_holds_for_all_but_the_bindings(project, install, tmp_path):
    limits = "[tool.uv]\nconstraint-dependencies = ['cuda-bindings>=13']"
    resolver = project(["a", "cuda-bindings"], limits, lock=["-Pa==1"])
    lock = (tmp_path / "a project/uv.lock").read_bytes()
    wheel = release(tmp_path / "built", "demo", "1", "a", "cuda-bindings")
    found = install(resolver, pinned_by_file(wheel), "b", "cuda-bindings==12.*", wheels=[wheel])
    assert found == {
        "demo": "built 1",
        "a": "public 1",
        "b": "public 2",
        "cuda_bindings": "public 12.9",
    }
    assert (tmp_path / "a project/uv.lock").read_bytes() == lock


def test_a_source_holds_however_its_name_comes_to_be_required(project, install, tmp_path):
    release(tmp_path / "public", "user", "1", "b")
    release(tmp_path / "ours", "a", "1")
    vendored = release(tmp_path / "a project/vendor", "b", "0.5")
    with serve_index(tmp_path / "ours") as url:
        settings = f"""
[[tool.uv.index]]
name = "ours"
url = "{url}"
explicit = true
[tool.uv.sources]
a = {{index = "ours"}}
b = {{path = "vendor/{vendored.name}"}}
"""
        resolver = project(["a", "b"], settings)
        assert install(resolver, "a", "user") == {
            "a": "ours 1",
            "b": "vendor 0.5",
            "user": "public 1",
        }
    assert str(resolver.with_direct_url(Requirement("b[x]>0"))).endswith(vendored.as_uri())


@pytest.mark.parametrize(
    ("asking", "condition"),
    [
        ("[dependency-groups]\nqa = ['a']\n[tool.uv]\ndefault-groups = ['qa']", "group = 'qa'"),
        ("[dependency-groups]\nqa = ['a']\ntest = [{include-group = 'qa'}]", "group = 'qa'"),
        ("[project.optional-dependencies]\nviz = ['a']\ntest = ['demo[viz]']", "extra = 'viz'"),
    ],
)
def test_a_source_holds_for_each_extra_and_group_that_the_tests_get(project, asking, condition):
    source = f"a = {{url = 'https://example.org/a.whl', {condition}}}"
    resolver = project([], f"{asking}\n[tool.uv.sources]\n{source}")
    assert resolver.with_direct_url(Requirement("a")).url == "https://example.org/a.whl"


@slow
def test_a_source_holds_for_an_indirect_requirement_that_no_other_index_has(
    project, install, tmp_path
):
    release(tmp_path / "public", "user", "1", "private")
    vendored = release(tmp_path / "vendor", "private", "1")
    resolver = project(["private"], f"[tool.uv.sources]\nprivate = {{path = '{vendored}'}}")
    assert install(resolver, "user") == {"user": "public 1", "private": "vendor 1"}


@slow
@pytest.mark.parametrize(
    ("override", "expected"), [("b", {"b": "vendor 0.5"}), ("b; os_name == 'never'", {})]
)
def test_an_override_and_a_source_both_hold(project, install, tmp_path, override, expected):
    release(tmp_path / "public", "user", "1", "b>=2")
    vendored = release(tmp_path / "vendor", "b", "0.5")
    settings = f'override-dependencies = ["{override}"]\nsources.b = {{path = "{vendored}"}}'
    resolver = project(["b"], f"[tool.uv]\n{settings}")
    assert install(resolver, "user", "b") == {"user": "public 1", **expected}


@slow
@pytest.mark.oldest
def test_a_virtual_member_brings_its_dependencies_and_is_not_built(project, install, tmp_path):
    virtual = """
        [project]
        name = "virtual"
        version = "1"
        dependencies = ["demo", "a<2"]
        optional-dependencies.more = ["b"]
        [tool.uv]
        package = false
    """
    write(tmp_path / "a project/virtual", {"pyproject.toml": virtual, "virtual.py": ""})
    sources = "sources.virtual = {workspace = true}\nsources.demo = {workspace = true}"
    settings = f"[tool.uv]\npackage = true\nworkspace.members = ['virtual']\n{sources}"
    wheel = release(tmp_path / "built", "demo", "1")
    found = install(project([], settings), pinned_by_file(wheel), "virtual[more]", wheels=[wheel])
    assert found == {"demo": "built 1", "a": "public 1", "b": "public 2"}


@slow
def test_the_lowest_resolution_holds_only_through_the_lock(project, install):
    resolver = project(["a>=1"], "[tool.uv]\nresolution = 'lowest'", lock=[])
    assert install(resolver, "a", "b", for_build=True) == {"a": "public 1", "b": "public 2"}


def test_the_projects_default_index_outranks_pips(project, install, tmp_path):
    release(tmp_path / "ours", "a", "1")
    with serve_index(tmp_path / "ours") as url:
        resolver = project(["a"], f"[[tool.uv.index]]\nurl = '{url}'\ndefault = true")
        assert install(resolver, "a") == {"a": "ours 1"}


@slow
def test_a_build_has_only_the_build_constraints(project, install):
    limits = "constraint-dependencies = ['a<2']\nbuild-constraint-dependencies = ['b<2']"
    resolver = project([], f"[tool.uv]\n{limits}")
    assert install(resolver, "a", "b") == {"a": "public 1", "b": "public 2"}
    assert install(resolver, "a", "b", for_build=True) == {"a": "public 2", "b": "public 1"}


@slow
@pytest.mark.oldest
@pytest.mark.parametrize(("major", "version"), [(12, "1"), (13, "2")])
def test_of_conflicting_extras_the_majors_own_holds(project, install, major, version):
    extras = """
[project.optional-dependencies]
cu12 = ["a<2"]
cu13 = ["a>=2"]
[tool.uv]
conflicts = [[{extra = "cu12"}, {extra = "cu13"}]]
"""
    assert install(project([], extras, lock=[], major=major), "a") == {"a": f"public {version}"}


@pytest.fixture
def repository(tmp_path):
    """The URL of one that gives the package `a`, and a function that adds a commit to it."""
    repository = copy_project(tmp_path / "repository", "pure")
    backend = """
        import shutil
        def build_wheel(folder, *_):
            return shutil.copy(open("which").read(), folder).rpartition("/")[2]
    """
    system = "[build-system]\nrequires = []\nbuild-backend = 'hooks'\nbackend-path = ['.']"
    write(repository, {"hooks.py": backend, "pyproject.toml": system})

    def commit(name):
        wheel = make_wheel(
            tmp_path / name,
            {"a.py": f"{name} 1"},
            name="a",
            requires=["b; extra == 'more'"],
            metadata=["Provides-Extra: more"],
        )
        commit_all(write(repository, {"which": str(wheel)}))

    commit("locked")
    return repository.as_uri(), commit


@slow
@pytest.mark.parametrize("has_source", [True, False])
def test_a_repository_is_taken_at_its_locked_commit(project, install, repository, has_source):
    url, commit = repository
    source = f"[tool.uv.sources]\na = {{git = '{url}'}}" if has_source else ""
    requirement = "a" if has_source else f"a @ git+{url}"
    resolver = project([requirement], source, lock=[])
    commit("later")
    assert install(resolver, requirement) == {"a": "locked 1"}
    assert install(resolver, requirement, "a[more]") == {"a": "locked 1", "b": "public 2"}


@slow
def test_a_repository_for_another_platform_changes_nothing(project, install, repository):
    requirements = [f"a @ git+{repository[0]} ; os_name == 'java'", "a; os_name != 'java'"]
    assert install(project(requirements, lock=["-Pa==1"]), *requirements) == {"a": "public 1"}


@slow
@pytest.mark.parametrize(("major", "expected"), [(12, "900.9.0+cu128"), (13, "900.9.0+cu130")])
def test_torch_is_the_locked_release_in_the_majors_build(project, tmp_path, major, expected):
    for version in ("900.9.0", "900.10.0"):
        make_torch(tmp_path / "public", f"{version}+cu128", "12.8")
        make_torch(tmp_path / "cu130", f"{version}+cu130", "13.0")
    with serve_index(tmp_path / "cu130") as url:
        index = f"[[tool.uv.index]]\nname = 'torch'\nurl = '{url}'\nexplicit = true\n"
        source = "[tool.uv.sources]\ntorch = {index = 'torch'}"
        resolver = project(["torch"], index + source, lock=["-Ptorch==900.9.0"], major=major)
        environment = Environment.create(tmp_path / "env", find_python())
        choice = TorchChoice("demo", Cuda(major, f"{major}.0"), resolver=resolver)
        options = choice.options(["torch"], environment)
        resolver.install(environment, ["torch"], *options, sets_torch=True, purpose="install")
    assert environment.installed() == {"torch": expected}


def test_the_cache_key_follows_the_lock_and_the_settings(project, tmp_path):
    def key(more="", lock=""):
        write(tmp_path, {"a project/uv.lock": lock})
        return project([], f"[tool.uv]\n{more}").fingerprint

    keys = [key(), key("cache-keys = []"), key(lock="version = 1"), key("prerelease = 'allow'")]
    keys.append(key("sources.a = {path = 'a'}"))
    assert [keys.index(one) for one in keys] == [0, 0, 2, 3, 4]


def test_the_cache_key_follows_what_a_virtual_source_requires(project, tmp_path):
    def key(dependencies):
        write(tmp_path, {"a project/v/pyproject.toml": f"project.dependencies = {dependencies}"})
        return project(["v"], "[tool.uv.sources]\nv = {path = 'v', package = false}").fingerprint

    assert key(["a"]) == key(["a"]) != key(["b"])
