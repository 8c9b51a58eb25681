"""What counts as a secret, and that masking it leaves other text alone."""

import base64
import json
from urllib.parse import quote

import pytest

from wheelweld import secrets
from wheelweld.secrets import holds_secret, mask, mask_bytes, mask_values


@pytest.mark.parametrize(
    "name",
    ["GH_TOKEN", "PGPASSWORD", "UV_INDEX_A_PASSWORD", "AWS_SECRET_ACCESS_KEY", "npm_authToken"],
)
def test_a_variable_whose_name_says_so_is_masked_anywhere(monkeypatch, name):
    assert not holds_secret("cc -DX=made-up-value")
    monkeypatch.setenv(name, "made-up-value")
    assert mask("cc -DX=made-up-value, xmade-up-valuex") == "cc -DX=****, x****x"
    assert holds_secret("cc -DX=made-up-value")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TOKEN", "1"),
        ("TOKEN", ""),
        ("MAX_TOKEN", "4096"),
        ("USE_AUTH", "true"),
        ("DB_PASSWORD", "test"),
        ("DB_PASSWORD", "password"),
        ("TOKENIZERS_PARALLELISM", "sometimes"),
        ("TOKEN_FILE", "token.txt"),
        ("CACHE_KEY", "linux-build"),
        ("APPLICATION_CREDENTIALS", __file__),
    ],
)
def test_a_short_common_or_public_value_garbles_nothing(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    text = f"1 test passed in {value} s"
    assert mask(text) == text


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("https://ci:pw@host/simple/", "https://****@host/simple/"),
        ("https://me@example.org:p@ss@host/", "https://****@host/"),
        ("(git+https://made-up@host/r.git@v1)", "(git+https://****@host/r.git@v1)"),
        ("http://a1B2c3D4e5F6:x-oauth-basic@host", "http://****@host"),
        ("`https://host/a.whl?v=2&sig=abc`.", "`https://host/a.whl?v=2&sig=****`."),
        ("(https://host/?access_token=abc)", "(https://host/?access_token=****)"),
        ("https://host/t/made-up/channel", "https://host/t/****/channel"),
        ("http://a:b@one/x,http://c:d@two/y", "http://****@one/x,http://****@two/y"),
        ("CFLAGS=-DAPI_TOKEN=made-up -O2", "CFLAGS=-DAPI_TOKEN=**** -O2"),
        ('cc -DLICENSE_KEY=\\"made-up\\" a.c', 'cc -DLICENSE_KEY=\\"****\\" a.c'),
        ("{'DB_PASSWORD': 'abcd', 'A': 'b'}", "{'DB_PASSWORD': '****', 'A': 'b'}"),
        ("fetch --password made-up --api-key=made-up", "fetch --password **** --api-key=****"),
        ("curl -H 'Authorization: Bearer made-up'", "curl -H 'Authorization: Bearer ****'"),
    ],
)
def test_what_a_url_or_an_option_shows_to_be_secret_need_not_be_known(text, masked):
    assert mask(text) == masked
    assert not holds_secret(masked)


@pytest.mark.parametrize(
    "text",
    [
        "git+ssh://git@host/project.git@v1",
        "https://host/a.whl?version=2#sha256=0a1b2c3d4e5f6a7b8c9d",
        "demo @ file:///t/wheels/demo@2/demo-1-py3-none-any.whl",
        "    fetch(token=self.token, key=len)",
        "cc -DHAVE_TOKEN=1 -DTOKEN=$TOKEN",
    ],
)
def test_other_urls_and_assignments_stay(text):
    assert mask(text) == text


def test_the_path_of_an_index_is_masked_in_urls_and_not_as_a_word(monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://host/made-up-token/our-project/simple/")
    assert mask("https://cdn/made-up-token/a.whl") == "https://cdn/****/a.whl"
    assert mask("url: /made-up-token/our-project/simple/a/") == "url: /****/****/simple/a/"
    assert not holds_secret("built our-project in /home/our-project/dist")


def test_a_password_is_masked_however_it_is_escaped(monkeypatch):
    password = 'made/up"<pass>'
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:{quote(password, safe='')}@proxy")
    header = base64.b64encode(f"me:{password}".encode()).decode()
    spellings = [password, quote(password), json.dumps(password)[1:-1], header]
    assert mask(" ".join([*spellings, "made/up&quot;&lt;pass&gt;"])) == "**** **** **** **** ****"


def test_a_secret_that_starts_with_another_is_masked_whole(monkeypatch):
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", "https://ci:made-up@host/made-up-channel")
    assert mask("https://host/made-up-channel/noarch") == "https://host/****/noarch"


def test_a_password_that_was_not_escaped_for_its_url_is_masked(monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", url := "https://ci:made/up#value@host/simple")
    assert mask(f"invalid port in {url}") == "invalid port in https://****@host/simple"


def test_a_proxy_needs_no_scheme(monkeypatch):
    monkeypatch.setenv("https_proxy", "me:made-up-value@proxy:3128")
    assert mask("through me:made-up-value@proxy:3128") == "through me:****@proxy:3128"


def test_each_line_of_a_key_is_masked(monkeypatch):
    monkeypatch.setenv("DEPLOY_KEY", "made-up-line-1\nmade-up-line-2\n")
    assert mask("  made-up-line-1\n  made-up-line-2") == "  ****\n  ****"


def test_both_ends_of_a_secret_that_pytest_shortened_are_masked(monkeypatch):
    monkeypatch.setenv("API_TOKEN", "made-up-value-of-some-length")
    assert mask("assert 'x=made-up-va...me-length' == ''") == "assert 'x=****...****' == ''"
    assert not holds_secret("made ... length")


def test_a_settings_file_gives_the_secrets_of_its_urls(monkeypatch):
    monkeypatch.setenv("WAY_IN", "made-up-login")
    secrets.remember(
        '''requires = ["a @ https://me:${WAY_IN}@host/made-up-path/a-1.0.tar.gz"]
        homepage = "https://host/our-project/index.html"'''
    )
    assert mask("made-up-login https://host/made-up-path/a-1.0.tar.gz") == (
        "**** https://host/****/a-1.0.tar.gz"
    )
    assert not holds_secret("https://host/our-project/index.html")


def test_settings_from_files_are_remembered():
    secrets.remember({"extra-index-url": "https://ci:made-up-value@host/"})
    assert mask_bytes(b"\xff made-up-value") == b"\xff ****"
    assert mask_values({"a": ["made-up-value", 1, None]}) == {"a": ["****", 1, None]}
