"""The local cache's folder. Everything enters it by one rename: blobs first, their result last."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from engine.cache.result import Blob, Result
from engine.files import locked, user_path, write_atomically


def default_folder() -> Path:
    if folder := os.environ.get("ENGINE_CACHE_DIR"):
        return user_path(folder)
    import platformdirs

    return platformdirs.user_cache_path("onnx-recipe-engine")


@dataclass(frozen=True)
class Store:
    folder: Path
    within: "Store | None" = None
    """A temporary store uses this one's downloads, locks and logs."""

    def area(self, name: str) -> Path:
        """One of blobs, results, history, locks, logs, runs and downloads."""
        if self.within and name in ("downloads", "locks", "logs"):
            return self.within.area(name)
        return self.folder / "v1" / name

    def blob_path(self, sha256: str) -> Path:
        return self.area("blobs") / sha256

    def result_path(self, key: str) -> Path:
        return self.area("results") / key

    def has(self, blob: Blob) -> bool:
        try:
            return self.blob_path(blob.sha256).stat().st_size == blob.size
        except FileNotFoundError:
            return False

    def take(self, file: Path, blob: Blob) -> None:
        """Move `file` in. It replaces a blob that is there already, which may be damaged."""
        file.chmod(0o444)
        file.replace(self.blob_path(blob.sha256))

    def read_result(self, key: str) -> Result | None:
        try:
            return Result.decode(self.result_path(key).read_bytes(), key)
        except FileNotFoundError:
            return None

    def write_result(self, result: Result, staging: Path) -> None:
        write_atomically(self.result_path(result.key), result.encode(), staging)

    def mark_used(self, key: str) -> None:
        with suppress(OSError):
            os.utime(self.result_path(key))

    @contextmanager
    def run_folder(self) -> Iterator[Path]:
        """A folder for one run's temporary files. Others can tell from its lock whether the run is alive."""
        for name in ("blobs", "results", "history", "locks", "logs", "runs", "downloads"):
            self.area(name).mkdir(parents=True, exist_ok=True)
        folder = self.area("runs") / uuid.uuid4().hex
        self.live_runs()
        with ExitStack() as held:
            # Under the parent's lock, nobody sees the folder before it is locked.
            with locked(folder.parent):
                folder.mkdir()
                held.enter_context(locked(folder))
            held.callback(shutil.rmtree, folder, ignore_errors=True)
            yield folder

    def live_runs(self) -> list[Path]:
        """The folders of running builds. Those of killed ones are removed."""
        live = []
        with locked(self.area("runs")):
            for folder in self.area("runs").iterdir():
                with suppress(FileNotFoundError), locked(folder, wait=False) as abandoned:
                    if abandoned:
                        shutil.rmtree(folder, ignore_errors=True)
                    else:
                        live.append(folder)
        return live
