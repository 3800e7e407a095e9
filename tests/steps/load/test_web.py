import base64
import hashlib
import os

import pytest
import trustme

from engine import StepError
from tests.steps.load.server import serve
from tests.steps.load.support import ERNIE, FIXTURES, WEB_PAGE, contents, digest_of, loaded, tar_of

ARCHIVE = tar_of(contents(ERNIE))
SHA256 = hashlib.sha256(ARCHIVE).hexdigest()
AUTHORITY = trustme.CA()
CERTIFICATE = AUTHORITY.issue_cert("127.0.0.1")


@pytest.fixture
def server(tmp_path, monkeypatch):
    AUTHORITY.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serve(CERTIFICATE) as server:
        server.files["/ernie.tar.gz"] = ARCHIVE
        yield server


@pytest.fixture
def url(server):
    return f"{server.url}/ernie.tar.gz"


def test_an_unchanged_file_is_downloaded_once(tmp_path, server, url, ernie_digest):
    assert [digest_of(loaded(tmp_path, url)) for _ in range(2)] == [ernie_digest] * 2
    assert server.statuses == [200, 304]


def test_a_changed_file_is_downloaded_again(tmp_path, server, url, ernie_digest):
    server.files["/ernie.tar.gz"] = tar_of(contents(FIXTURES / "ernie1_fluid"))
    assert digest_of(loaded(tmp_path, url)) != ernie_digest
    server.files["/ernie.tar.gz"] = ARCHIVE
    assert digest_of(loaded(tmp_path, url)) == ernie_digest


def test_with_sha256_the_server_is_asked_once(tmp_path, server, url, ernie_digest):
    assert [digest_of(loaded(tmp_path, url, sha256=SHA256)) for _ in range(2)] == [ernie_digest] * 2
    assert len(server.requests) == 1


def test_what_is_used_again_counts_as_fresh_for_the_cache_gc(tmp_path, server, url):
    loaded(tmp_path, url)
    kept = [path for path in (tmp_path / "downloads").rglob("*") if path.is_file()]
    for path in kept:
        os.utime(path, (1, 1))
    loaded(tmp_path, url)
    assert [path.stat().st_mtime > 1 for path in kept] == [True, True]


def test_a_server_that_cannot_say_unchanged_earns_advice(tmp_path, server, url):
    server.sends_tags = False
    assert not loaded(tmp_path, url).warnings
    assert f"sha256: {SHA256}" in loaded(tmp_path, url).warnings[0]


def test_a_wrong_sha256_is_refused(tmp_path, url):
    with pytest.raises(StepError, match=f"has sha256 {SHA256}, not 1+"):
        loaded(tmp_path, url, sha256="1" * 64)


def test_passing_faults_are_retried(tmp_path, server, url, ernie_digest):
    server.faults = [503, "cut", 429]
    assert digest_of(loaded(tmp_path, url)) == ernie_digest


@pytest.mark.parametrize(
    ("faults", "message", "requests"),
    [([500] * 9, "status 500", 4), (["cut"] * 9, "connection broke", 4), ([404], "status 404", 1)],
)
def test_lasting_faults_leave_nothing(tmp_path, server, url, faults, message, requests):
    server.faults = faults
    with pytest.raises(StepError, match=f"cannot download {url}: .*{message}"):
        loaded(tmp_path, url)
    assert len(server.requests) == requests
    assert not contents(tmp_path / "downloads")


def test_a_damaged_download_is_replaced(tmp_path, url, ernie_digest):
    loaded(tmp_path, url)
    (tmp_path / "downloads/files" / SHA256).write_bytes(bytes(len(ARCHIVE)))
    with pytest.raises(StepError, match="no intact download"):
        loaded(tmp_path, url, offline=True)
    assert digest_of(loaded(tmp_path, url)) == ernie_digest


def test_offline_uses_only_what_is_downloaded(tmp_path, server, url, ernie_digest):
    with pytest.raises(StepError, match="this run is offline"):
        loaded(tmp_path, url, offline=True)
    loaded(tmp_path, url)
    assert digest_of(loaded(tmp_path, url, offline=True)) == ernie_digest
    assert len(server.requests) == 1


def test_a_server_that_is_down_costs_a_warning(tmp_path, server, url, ernie_digest):
    loaded(tmp_path, url)
    server.is_down = True
    outcome = loaded(tmp_path, url)
    assert digest_of(outcome) == ernie_digest
    assert SHA256 in outcome.warnings[0]


def test_an_untrusted_certificate_is_refused(tmp_path, url):
    trustme.CA().cert_pem.write_to_path(tmp_path / "authority.pem")
    with pytest.raises(StepError, match=r"certificate is not trusted.*\n.*SSL_CERT_FILE"):
        loaded(tmp_path, url)


def test_a_web_page_is_named(tmp_path, server, url):
    server.files["/ernie.tar.gz"] = WEB_PAGE
    with pytest.raises(StepError, match=f"{url} is a web page"):
        loaded(tmp_path, url)


def test_a_redirect_to_plain_http_is_not_followed(tmp_path, server, url):
    with serve() as plain:
        server.redirects["/ernie.tar.gz"] = f"{plain.url}/ernie.tar.gz"
        with pytest.raises(StepError, match="not https"):
            loaded(tmp_path, url)
    assert not plain.requests


def test_credentials_follow_a_redirect_on_the_same_server(tmp_path, server, url, ernie_digest):
    server.authorization = "Basic " + base64.b64encode(b"me:secret").decode()
    server.redirects["/moved"] = url
    moved = url.replace("https://", "https://me:secret@").replace("ernie.tar.gz", "moved")
    assert digest_of(loaded(tmp_path, moved)) == ernie_digest


def test_credentials_go_to_their_server_and_nowhere_else(tmp_path, server, url, ernie_digest):
    secret_url = url.replace("https://", "https://me:s3cr%40t@") + "?signature=s3cr3t"
    with serve(CERTIFICATE) as mirror:
        mirror.files["/copy"] = ARCHIVE
        server.redirects["/ernie.tar.gz"] = f"{mirror.url}/copy"
        assert digest_of(loaded(tmp_path, secret_url)) == ernie_digest
    login = "Basic " + base64.b64encode(b"me:s3cr@t").decode()
    assert server.requests == [("GET", "/ernie.tar.gz?signature=s3cr3t", login)]
    assert mirror.requests == [("GET", "/copy", None)]

    server.is_down = True
    said = loaded(tmp_path, secret_url).warnings
    with pytest.raises(StepError) as caught:
        loaded(tmp_path, secret_url, sha256="1" * 64)
    assert "s3cr" not in f"{said} {caught.value} {contents(tmp_path / 'downloads/records')}"


def test_the_command_writes_credentials_nowhere(project, url):
    project.environment |= {name: os.environ[name] for name in ("SSL_CERT_FILE", "no_proxy")}
    project.write(
        "web.yaml", "{version: 1, vars: {url: ''}, steps: [{uses: load, with: {source: '${url}'}}]}"
    )
    secret_url = url.replace("https://", "https://me:s3cr3t@") + "?signature=s3cr3t"
    ran = project.run("web.yaml", "--var", f"url={secret_url}")
    assert ran.statuses == {"load": "built"}
    written = contents(project.folder)
    assert SHA256.encode() in written["dist/web/manifest.json"]
    assert [name for name, content in written.items() if b"s3cr3t" in content] == []
    assert "s3cr3t" not in ran.stdout + ran.stderr
