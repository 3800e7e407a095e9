"""Files from the hub, for tests and benchmarks."""

from functools import cache
from pathlib import Path

from huggingface_hub import hf_hub_download, snapshot_download


@cache
def hub_folder(repository: str, *patterns: str) -> Path:
    """A folder with the files that match, or with them all."""
    # Left to itself, snapshot_download asks the API, where a mirror may name a commit that it cannot list.
    commit = Path(hf_hub_download(repository, "config.json")).parent.name
    return Path(snapshot_download(repository, revision=commit, allow_patterns=list(patterns) or None))
