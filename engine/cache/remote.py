"""A cache that machines share, on any file system that fsspec knows. Nothing read from it is trusted."""

import uuid
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

from engine.cache.result import Blob, Result
from engine.errors import UsageError
from engine.files import user_path
from engine.redact import redact

Answer = TypeVar("Answer")

# Without a listings cache, what other machines add during the run is seen.
_FRESH = {"use_listings_cache": False}
# The default timeouts keep a build waiting for minutes on a server that is down.
_OPTIONS: dict[str, dict[str, Any]] = {
    "s3": {
        **_FRESH,
        "config_kwargs": {"connect_timeout": 5, "read_timeout": 60, "retries": {"max_attempts": 1}},
    },
    "sftp": {"timeout": 5},  # It hands every option on to paramiko.
    "ssh": {"timeout": 5},
}


class Remote:
    """After its first failure it warns once, and from then on acts as if it were empty."""

    def __init__(self, url: str, *, writable: bool, warn: Callable[[str], None]) -> None:
        import fsspec

        url = url if "://" in url or "::" in url else str(user_path(url).absolute())
        self.url, self.writable, self.working, self._warn = url, writable, True, warn
        chain = [_protocol(link) for link in url.split("::")]
        try:
            for protocol in chain:
                fsspec.get_filesystem_class(protocol)
        except (ImportError, ValueError) as error:
            hint = "Give a folder or an fsspec URL. The extras s3, gcs, azure and sftp install back ends."
            raise UsageError(f"--remote-cache {redact(url)}: {error}", hint=hint) from None
        self._protocol, self._may_read = chain[-1], False
        # Threads that share an SFTP connection take each other's answers.
        self._turn = Lock() if self._protocol in ("sftp", "ssh") else nullcontext()
        options = {protocol: dict(_OPTIONS.get(protocol, _FRESH)) for protocol in chain}
        opened: tuple[Any, str] | None = self._ask(
            lambda: fsspec.url_to_fs(url, **options), may_be_absent=False
        )
        self._files: Any = opened and opened[0]
        self._root = f"{opened[1].rstrip('/')}/v1" if opened else ""
        # A web server need not list its folders.
        listed = not writable and not self._protocol.startswith("http")
        if listed and self._ask(lambda: self._files.exists(self._root)) is False:
            warn(f"there is no remote cache at {redact(url)}, so nothing is taken from it")

    def read_result(self, key: str) -> Result | None:
        content = self._ask(lambda: self._read(f"results/{key}"))
        result = None if content is None else Result.decode(content, key)
        if content is not None and result is None:
            self._warn(f"the remote cache's result {key[:12]} is damaged, so it is not used")
        return result

    def write_result(self, result: Result) -> None:
        self._write(f"results/{result.key}", lambda target: self._files.pipe_file(target, result.encode()))

    def has(self, blob: Blob) -> bool:
        return bool(self._ask(lambda: self._files.size(f"{self._root}/blobs/{blob.sha256}") == blob.size))

    def download(self, blob: Blob, target: Path) -> None:
        def get() -> bool:
            self._files.get_file(f"{self._root}/blobs/{blob.sha256}", str(target))
            return True

        if not self._ask(get):
            target.unlink(missing_ok=True)  # Some back ends make it before they look for the original.

    def upload(self, blob: Blob, file: Path) -> None:
        self._write(f"blobs/{blob.sha256}", lambda target: self._files.put_file(str(file), target))

    def _read(self, name: str) -> bytes:
        try:
            content: bytes = self._files.cat_file(f"{self._root}/{name}")
        except PermissionError as error:
            # A writer learns of missing rights when it writes.
            if _is_denied_by_s3(error) and not (self.writable or self._may_read):
                self._warn(
                    f"the remote cache {redact(self.url)} denies a read, which is taken for a miss. "
                    "S3 answers so if you may not list the bucket, but also if you may not read it"
                )
            raise
        self._may_read = True
        return content

    def _write(self, name: str, put: Callable[[str], object]) -> None:
        target = f"{self._root}/{name}"

        def write() -> None:
            if self._protocol not in ("file", "local", "sftp", "ssh"):
                put(target)  # An object store shows an object whole or not at all.
                return
            with suppress(OSError):  # Over SFTP it fails if another machine is making them too.
                self._files.makedirs(target.rpartition("/")[0], exist_ok=True)
            unfinished = f"{target}.{uuid.uuid4().hex}"
            put(unfinished)
            self._files.mv(unfinished, target)

        self._ask(write, may_be_absent=False)

    def _ask(self, request: Callable[[], Answer], *, may_be_absent: bool = True) -> Answer | None:
        if not self.working:
            return None
        try:
            with self._turn:
                return request()
        except Exception as error:  # Each back end raises its own.
            is_absent = isinstance(error, FileNotFoundError) or _is_denied_by_s3(error)
            if not (may_be_absent and is_absent) and self.working:
                self.working = False
                reason = redact(f"{type(error).__name__}: {error}")
                self._warn(f"going on without the remote cache {redact(self.url)}, which failed: {reason}")
            return None


def _protocol(link: str) -> str:
    """Of one link of an address such as simplecache::s3://bucket."""
    return link.partition("://")[0] if "://" in link or link.isalpha() else "file"


def _is_denied_by_s3(error: Exception) -> bool:
    """S3 answers a miss so to whoever may not list. Wrong keys have other codes, except in a bare 403."""
    response = getattr(error.__cause__, "response", None)
    return isinstance(response, dict) and response.get("Error", {}).get("Code") in ("AccessDenied", "403")
