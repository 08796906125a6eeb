import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.redaction import redact, redact_url, secrets_in, split_login


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com/@scope/a.tgz",
        "https://example.com:8443/a@1.tgz",
        "http://[::1]:8080/a@1.tgz",
        "file:///srv/a@1.tgz",
        "git@example.com:team/a.git",
        "downloads/t/cudnn/lib?.deb",
    ],
)
def test_what_holds_no_login_stays_whole(url):
    assert split_login(url) == (url, "")
    assert redact_url(url) == url


@given(st.from_regex(r"[a-z][^@]*|[^/]*", fullmatch=True))
def test_a_password_is_found_however_it_was_typed(password):
    assert split_login(f"https://me:{password}@example.com/a") == ("https://example.com/a", f"me:{password}")


def test_tokens_in_the_path_and_the_query_go_too():
    assert redact_url("https://me:pw@example.com/t/tk-1/a@1.zip?sig=2") == "https://example.com/a@1.zip"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("index = https://ci:hunter2@pkgs.invalid/simple", "index = https://...@pkgs.invalid/simple"),
        ("git+https://hunter2@host/a.git@v1", "git+https://...@host/a.git@v1"),
        ("redis://:hunter2@host", "redis://...@host"),
        ("'https://me@corp:hun@ter2@host'", "'https://...@host'"),
        ("https://ci:hun/ter2@host/a", "https://...@host/a"),
        (r'"https:\/\/ci:hunter2@host\/a"', r'"https:\/\/...@host\/a"'),
        ("next=https%3A%2F%2Fci%3Ahunter2%40host%2Fa", "next=https%3A%2F%2F...%40host%2Fa"),
    ],
)
def test_a_login_is_masked_in_any_text(text, masked):
    assert redact(text) == masked


@pytest.mark.parametrize(
    "text", ["https://host:8443/a@1.tgz", "http://host:$PORT/@scope", "https://host/ by me@host", "@r//a:b"]
)
def test_text_with_no_login_stays_whole(text):
    assert redact(text) == text


def test_secrets_are_found_in_scripts_and_flags_too():
    texts = [
        "export API_TOKEN='in a script'; curl https://ci:p%40ssword@host OTHER_TOKEN=$FROM_ENV",
        "--repo_env=NPM_AUTH=in-a-flag",
        "--remote_header=authorization=Bearer in-a-header",
    ]
    assert set(secrets_in([("MY_SECRET", "in-env"), ("PLAIN", "not-one")], texts)) == {
        *("in-env", "in a script", "in-a-flag", "in-a-header"),
        *("ci:p%40ssword", "p%40ssword", "p@ssword"),
    }
