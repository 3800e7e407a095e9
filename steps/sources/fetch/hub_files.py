"""The files of one commit on the hub. They are kept in the hub's own cache, which other tools share."""

import hashlib
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import (
    HfApi,
    RepoFile,
    constants,
    errors,
    get_cached_repo_tree,
    get_token,
    hf_hub_download,
    try_to_load_from_cache,
)
from tqdm import tqdm

from engine import Context, Json, PinContext, StepError, digest_file
from steps.sources.fetch.files import Files, folder_files
from steps.sources.fetch.hub_commit import cache_folder, is_offline, kind_and_name, not_downloaded
from steps.sources.fetch.records import recall, remember
from steps.wording import some

_DIGEST = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")


def hub_files(repository: str, commit: str, context: PinContext, option: str) -> Files:
    label = f"hf:{repository}"
    kind, repo_id = kind_and_name(repository)
    digests = _listing(repository, commit, context, option)

    @cache
    def fetch(name: str) -> Path:
        cached = try_to_load_from_cache(repo_id, name, repo_type=kind, revision=commit)
        if isinstance(cached, str) and _is_intact(Path(cached), digests[name]):
            return Path(cached)
        if is_offline(context):
            raise not_downloaded(f"an intact {name} of {label}", "this run is offline", option)
        is_damaged = isinstance(cached, str)
        if is_damaged:
            context.warn(f"the downloaded {name} of {label} is damaged; fetching it again")
        try:
            path = hf_hub_download(
                repo_id,
                name,
                repo_type=kind,
                revision=commit,
                force_download=is_damaged,
                tqdm_class=_bar(name, context),
            )
        except Exception as error:
            raise _failed(f"download {name} of {label}", error, option) from None
        if not _is_intact(Path(path), digests[name]):
            raise StepError(
                f"{name} of {label} does not have the digest that the hub lists for it",
                hint="Something between here and the hub changed it. Try again.",
                option=option,
            )
        return Path(path)

    return Files(label, sorted(name for name in digests if not {"", ".."} & set(name.split("/"))), fetch)


def _listing(repository: str, commit: str, context: PinContext, option: str) -> Json:
    """Each file's digest: its SHA-256 if Git LFS holds it, or else its Git object id."""
    # What the hub lists depends on who asks.
    subject = f"hf:{repository}@{commit}"
    signed, anonymous = recall(context, f"{subject} with a token"), recall(context, subject)
    if is_offline(context):
        return signed or anonymous or _cached_listing(repository, commit, context, option)
    has_token = bool(get_token())
    if known := signed or (None if has_token else anonymous):
        return known
    kind, repo_id = kind_and_name(repository)
    try:
        entries = list(
            HfApi(constants.ENDPOINT).list_repo_tree(repo_id, repo_type=kind, revision=commit, recursive=True)
        )
    except Exception as error:
        if anonymous:
            return anonymous
        raise _failed(f"list the files of {subject}", error, option) from None
    files = [entry for entry in entries if isinstance(entry, RepoFile)]
    digests = {file.path: file.lfs.sha256 if file.lfs else file.blob_id for file in files}
    # Until its terms are accepted, a gated model has asterisks for digests.
    if all(map(_DIGEST.fullmatch, digests.values())):
        remember(context, f"{subject} with a token" if has_token else subject, digests)
    return digests


def _cached_listing(repository: str, commit: str, context: PinContext, option: str) -> Json:
    """Without digests, from what another tool left in the Hugging Face cache."""
    kind, repo_id = kind_and_name(repository)
    with suppress(errors.CachedRepoTreeNotFoundError):
        return {file.path: "" for file in get_cached_repo_tree(repo_id, repo_type=kind, revision=commit)}
    names = folder_files(cache_folder(repository) / "snapshots" / commit).names
    if not names or not isinstance(context, Context):  # Only a step can keep a doubtful result from reuse.
        raise not_downloaded(f"hf:{repository}@{commit}", "this run is offline", option)
    context.warn(
        f"the Hugging Face cache does not say whether it has all of hf:{repository}, and a missing file "
        f"such as modules.json would change the model. Using what is there: {some(sorted(names), 20)}"
    )
    context.reusable = False  # The key names the commit, and these may be only some of its files.
    return dict.fromkeys(names, "")


def _is_intact(path: Path, digest: str) -> bool:
    if not _DIGEST.fullmatch(digest):
        # The cache links each file to a blob that is named by its digest. A copy of the cache may not.
        digest = path.readlink().name if path.is_symlink() else ""
        if not _DIGEST.fullmatch(digest):
            return True
    if len(digest) == 64:
        return digest_file(path) == digest
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() == digest


def _bar(name: str, context: PinContext) -> Any:
    class Bar(tqdm):  # type: ignore[type-arg]
        def display(self, *_: Any, **__: Any) -> None:
            context.progress(name, int(self.n), int(self.total) if self.total else None, "bytes")

    return Bar


def _failed(action: str, error: Exception, option: str) -> StepError:
    """The client raises the errors of three libraries, whose texts can hold signed addresses."""
    cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
    if isinstance(cause, errors.HfHubHTTPError):
        reason = f"the server answered with status {cause.response.status_code}"
        hint = "Check the revision. For a private or gated model, accept its terms and set HF_TOKEN."
    else:
        reason = getattr(cause, "strerror", None) or type(cause or error).__name__
        hint = "Check the network and the free disk space, and try again."
    return StepError(f"cannot {action}: {reason}", hint=hint, option=option)
