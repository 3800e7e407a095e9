"""How a run is carried out. None of it changes the bytes of a release."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from engine.cache.store import default_folder
from engine.errors import UsageError
from engine.files import user_path


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field is the command-line flag of the same name."""

    out: Path = Path("dist")
    cache_dir: Path = field(default_factory=default_folder)
    jobs: int | None = None
    until: str | None = None
    force: Sequence[str] = ()
    keep_going: bool = False
    offline: bool = False
    locked: bool = False
    remote_cache: str | None = None
    remote_read_only: bool = False
    scheduler: str | None = None

    def __post_init__(self) -> None:
        for name in ("out", "cache_dir"):
            object.__setattr__(self, name, user_path(getattr(self, name)).absolute())

    def check(self) -> None:
        """Raises if they cannot work together."""
        if self.remote_read_only and not self.remote_cache:
            hint = "Name the remote cache, or drop the flag."
            raise UsageError("--remote-read-only needs --remote-cache", hint=hint)
        if self.scheduler and (not self.remote_cache or self.remote_read_only):
            hint = "Workers exchange their files through it. Add --remote-cache URL."
            raise UsageError("--scheduler needs a remote cache that it may write to", hint=hint)
        on_network = "://" in (self.remote_cache or "").rpartition("::")[2].removeprefix("file://")
        if self.offline and (self.scheduler or on_network):
            hint = "Drop one of the flags."
            raise UsageError("--offline cannot reach a remote cache or a scheduler", hint=hint)
        if self.jobs is not None and self.jobs < 1:
            raise UsageError(f"--jobs cannot be {self.jobs}", hint="Give 1 or more.")
