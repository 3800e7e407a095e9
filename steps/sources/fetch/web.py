"""Files at https addresses. Downloads are kept under their SHA-256."""

import hashlib
import tempfile
from functools import partial
from http.client import HTTPResponse, IncompleteRead
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from engine import Json, PinContext, StepError, digest_file
from steps.sources.fetch import http
from steps.sources.fetch.records import mark_used, recall, remember

_TIMEOUT = 30
_TIMEOUT_WITH_COPY = 5
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


def file_name(url: str) -> str:
    name = PurePosixPath(unquote(urlsplit(url).path)).name
    return name if name.strip(".") else "download"


def current_digest(url: str, context: PinContext) -> str:
    """The SHA-256 of what the address holds now. It is downloaded unless the server says it is unchanged."""
    known = recall(context, url)
    if context.offline:
        if not known:
            raise _not_downloaded(url)
        return str(known["sha256"])
    context.progress(f"asking about {file_name(url)}")
    try:
        found = _download(url, context, known)
    except http.RequestError as error:
        if not (known and (error.status == 304 or error.may_pass)):
            raise _failed(url, error) from None
        if error.may_pass:
            context.warn(
                f"cannot reach {http.public(url)} ({error}); "
                f"using the earlier download, sha256 {known['sha256']}"
            )
        return str(known["sha256"])
    if known and known["sha256"] == found["sha256"] and not found["conditions"]:
        context.warn(f"{http.public(url)} is downloaded on every run; `sha256: {found['sha256']}` stops that")
    return str(found["sha256"])


def fetch(url: str, sha256: str, context: PinContext) -> Path:
    """The file with this digest: an earlier download if that is intact, or else a new one."""
    path = _store(context) / sha256
    if path.is_file() and digest_file(path) == sha256:
        mark_used(path)
        return path
    if context.offline:
        raise _not_downloaded(url)
    try:
        found = _download(url, context, known=None)["sha256"]
    except http.RequestError as error:
        raise _failed(url, error) from None
    if found != sha256:
        raise StepError(
            f"{http.public(url)} has sha256 {found}, not {sha256}",
            hint="The file has changed. If you trust the new one, update `sha256` or the lock file.",
            option="sha256",
        )
    return path


def _download(url: str, context: PinContext, known: Json | None) -> Json:
    record = http.get(
        url,
        partial(_save, label=file_name(url), context=context),
        timeout=_TIMEOUT_WITH_COPY if known else _TIMEOUT,
        retry=not known,
        headers=known["conditions"] if known else {},
    )
    remember(context, url, record)
    return record


def _save(response: HTTPResponse, label: str, context: PinContext) -> Json:
    digest, done, total = hashlib.sha256(), 0, response.length
    with tempfile.TemporaryDirectory(dir=_store(context)) as folder:
        unfinished = Path(folder, "download")
        with unfinished.open("wb") as file:
            while chunk := response.read(2**20):
                digest.update(chunk)
                done += file.write(chunk)
                context.progress(label, done, total, "bytes")
        if total is not None and done < total:
            raise IncompleteRead(b"")
        unfinished.replace(_store(context) / digest.hexdigest())
    conditions = {
        ask: response.headers[told] for told, ask in _CONDITIONS.items() if told in response.headers
    }
    return {"sha256": digest.hexdigest(), "conditions": conditions}


def _store(context: PinContext) -> Path:
    folder = context.downloads / "files"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _failed(url: str, error: http.RequestError) -> StepError:
    hint = "Check the network and try again." if error.may_pass else "Check the address and its credentials."
    if "certificate" in str(error):
        hint = "If a private authority signed it, name that authority's certificate in SSL_CERT_FILE."
    return StepError(f"cannot download {http.public(url)}: {error}", hint=hint, option="source")


def _not_downloaded(url: str) -> StepError:
    return StepError(
        f"there is no intact download of {http.public(url)}, and this run is offline",
        hint="Run once without --offline.",
        option="source",
    )
