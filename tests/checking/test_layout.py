import pytest

from support.audits import findings, make_wheel

PURE = "py3-none-any"


def wheel_of(folder, *paths, **options):
    return make_wheel(folder, dict.fromkeys(paths, ""), tag=PURE, **options)


@pytest.mark.parametrize(
    ("namespace", "options"),
    [
        ("cuda", {}),
        ("acme", {"name": "acme-tool"}),
        ("acme", {"metadata": ["Import-Namespace: acme"]}),
    ],
)
def test_an_init_in_a_namespace(tmp_path, namespace, options):
    init = f"{namespace}/__init__.py"
    wheel = wheel_of(tmp_path, init, f"{namespace}/tool/__init__.py", **options)
    assert findings(wheel) == [("namespace-init", init)]


def test_a_provider_shows_that_a_folder_is_a_namespace(tmp_path):
    wheel = wheel_of(tmp_path, "acme/__init__.py", "acme/tool.py")
    other = wheel_of(tmp_path, "acme/other/__init__.py", name="other")
    assert findings(wheel, against=[other]) == [("namespace-init", "acme/__init__.py")]


def test_ordinary_packages_and_old_style_namespaces_pass(tmp_path):
    files = dict.fromkeys(
        ["acme/__init__.py", "acme/tool/__init__.py", "acme/more/__init__.py"], ""
    )
    files["cuda/__init__.py"] = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)"
    assert findings(make_wheel(tmp_path, files, name="acme-tool")) == []


def test_types_and_pxd_files_hidden_in_a_folder_for_each_major(tmp_path):
    files = [
        f"demo/cu{major}/{name}" for major in (12, 13) for name in ("a.pyi", "py.typed", "a.pxd")
    ]
    assert findings(wheel_of(tmp_path, "demo/__init__.py", *files)) == [
        ("hidden-types", "demo/cu12/a.pyi"),
        ("hidden-types", "demo/cu12/py.typed"),
        ("hidden-types", "demo/cu13/a.pyi"),
        ("hidden-types", "demo/cu13/py.typed"),
        ("hidden-pxd", "demo/cu12/a.pxd"),
        ("hidden-pxd", "demo/cu13/a.pxd"),
    ]
    copies = ["demo/a.pyi", "demo/py.typed", "demo/a.pxd"]
    assert findings(wheel_of(tmp_path, "demo/__init__.py", *files, *copies)) == []


def test_stubs_need_py_typed_unless_they_are_a_stub_package(tmp_path):
    files = ["demo/__init__.py", "demo/a.pyi", "other-stubs/__init__.pyi", "alone.pyi"]
    assert findings(wheel_of(tmp_path, *files)) == [("hidden-types", "demo/a.pyi")]
