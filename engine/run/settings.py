"""How a run is carried out. None of it changes the bytes of a release."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from engine.cache.store import default_folder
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
