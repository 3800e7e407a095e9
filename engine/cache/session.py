"""One run's use of the cache. No byte leaves it before its digest was checked."""

import shutil
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path

from engine.api.artifact import link
from engine.cache.remote import Remote
from engine.cache.result import Blob, Result, Tree
from engine.cache.store import Store
from engine.digests import digest_file
from engine.errors import EngineError

LEASES = "leases"


class LostBlobsError(EngineError):
    """Some of a result's bytes cannot be had. It is now a miss, so planning again rebuilds it."""

    def __init__(self, message: str = "the cache keeps losing files") -> None:
        super().__init__(message, hint="Check it with `engine cache verify`, or use another --cache-dir.")


class Cache:
    def __init__(
        self, store: Store, folder: Path, warn: Callable[[str], None], remote: Remote | None = None
    ) -> None:
        self.store, self.folder, self.remote, self._warn = store, folder, remote, warn
        self._checked: set[Blob] = set()
        self._not_on_remote: set[Blob] = set()
        self._saved: set[str] = set()

    def temporary(self) -> Path:
        """An unused path that goes away with the run."""
        return self.folder / uuid.uuid4().hex

    def look_up(self, key: str) -> Result | None:
        """A result whose bytes are here or should be on the remote. They are fetched only when needed."""
        local = self.store.read_result(key)
        if local and (local.reusable or key in self._saved) and self._is_obtainable(local):
            self.store.mark_used(key)
            return local
        remote = self.remote.read_result(key) if self.remote else None
        if remote and self._is_obtainable(remote):
            self.store.write_result(remote, self.folder)
            return remote
        return None

    def obtain(self, blobs: Iterable[Blob]) -> None:
        """See that each blob is here and intact."""
        wanted = set(blobs)
        self._lease(wanted)
        if not all([self._is_intact(blob) or self._download(blob) for blob in wanted]):  # noqa: C419 (try all)
            raise LostBlobsError

    def materialise(self, tree: Tree, folder: Path) -> None:
        self.obtain(tree.values())
        folder.mkdir(parents=True)
        for name, blob in tree.items():
            try:
                link(self.store.blob_path(blob.sha256), folder / name)
            except FileNotFoundError:
                raise LostBlobsError from None

    def add(self, file: Path, *, move: bool = False, sha256: str | None = None) -> Blob:
        """`sha256` spares reading a file that is moved."""
        if not move:
            file, sha256 = shutil.copyfile(file, self.temporary()), None
        blob = Blob(sha256=sha256 or digest_file(file), size=file.stat().st_size)
        self._lease([blob])
        self.store.take(file, blob)
        self._checked.add(blob)
        return blob

    def discard(self, blob: Blob) -> None:
        self._checked.discard(blob)
        self.store.blob_path(blob.sha256).unlink(missing_ok=True)

    def save(self, result: Result) -> None:
        self.store.write_result(result, self.folder)
        self._saved.add(result.key)
        if self.remote and self.remote.writable and result.reusable:
            self.upload(result.files.values())
            self.remote.write_result(result)

    def share(self, result: Result) -> None:
        """Give the remote a result that it lacks."""
        remote = self.remote
        if remote and remote.writable and remote.read_result(result.key) is None and remote.working:
            self.save(result)

    def upload(self, blobs: Iterable[Blob]) -> None:
        assert self.remote is not None
        for blob in set(blobs):
            if (blob in self._not_on_remote or not self.remote.has(blob)) and self.remote.working:
                self.obtain([blob])
                self.remote.upload(blob, self.store.blob_path(blob.sha256))
                self._not_on_remote.discard(blob)

    @property
    def not_on_remote(self) -> frozenset[Blob]:
        """The blobs that the remote turned out not to have intact."""
        return frozenset(self._not_on_remote)

    def trust_remote(self, blobs: Iterable[Blob]) -> None:
        self._not_on_remote.difference_update(blobs)

    def distrust_remote(self, blobs: Iterable[Blob]) -> None:
        self._not_on_remote.update(blobs)

    def _is_obtainable(self, result: Result) -> bool:
        self._lease(result.files.values())
        remote = self.remote is not None and self.remote.working
        return all(
            self.store.has(blob) or (remote and blob not in self._not_on_remote)
            for blob in result.files.values()
        )

    def _is_intact(self, blob: Blob) -> bool:
        if blob in self._checked and self.store.has(blob):
            return True
        try:
            if digest_file(self.store.blob_path(blob.sha256)) == blob.sha256:
                self._checked.add(blob)
                return True
        except FileNotFoundError:
            return False
        self._warn(f"the cached file {blob.sha256[:12]} is damaged, so it is replaced")
        self.discard(blob)
        return False

    def _download(self, blob: Blob) -> bool:
        if self.remote is None or blob in self._not_on_remote:
            return False
        file = self.temporary()
        self.remote.download(blob, file)
        if file.is_file() and digest_file(file) == blob.sha256:
            self.store.take(file, blob)
            self._checked.add(blob)
            return True
        if self.remote.working:
            state = "damaged" if file.exists() else "missing"
            self._warn(f"the remote cache's file {blob.sha256[:12]} is {state}, so it is built again")
        file.unlink(missing_ok=True)
        self._not_on_remote.add(blob)
        return False

    def _lease(self, blobs: Iterable[Blob]) -> None:
        """`engine cache gc` leaves these alone while the run lives."""
        with (self.folder / LEASES).open("a", encoding="ascii") as leases:
            leases.write("".join(f"{blob.sha256}\n" for blob in blobs))
