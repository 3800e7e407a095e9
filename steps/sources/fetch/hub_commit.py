"""Resolves a hub revision to a commit. This runs before every build, so it avoids the slow hub client."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from http.client import HTTPResponse
from pathlib import Path
from urllib.parse import quote

from huggingface_hub import constants

from engine import Json, PinContext, StepError
from steps.sources.fetch import http
from steps.sources.fetch.records import recall, remember

_COMMIT = re.compile(r"[0-9a-f]{40}")
_HEADER = constants.HUGGINGFACE_HEADER_X_REPO_COMMIT
_WEIGHTS = (".safetensors", ".onnx", ".pdparams", ".pdiparams", ".bin")
_NOT_THE_HUB = "something other than the hub answered"
_TIMEOUT = 20
_TIMEOUT_WITH_FALLBACK = 3


def is_offline(context: PinContext) -> bool:
    return context.offline or constants.HF_HUB_OFFLINE


def current_commit(repository: str, revision: str, context: PinContext, option: str) -> str:
    """The commit that the hub names now, or the one that it last named if it cannot be asked."""
    if _COMMIT.fullmatch(revision):
        return revision
    subject = f"{_api_url(repository, revision)}?expand=sha"  # The name that earlier releases' notes have.
    known = recall(context, subject)
    trouble = "this run is offline"
    if not is_offline(context):
        context.progress(f"asking the hub about {repository}")
        try:
            commit = _ask(repository, revision, patient=not known)
        except http.RequestError as error:
            if error.status and not error.may_pass:
                raise StepError(
                    f'the hub has no {repository} at revision "{revision}", or it is private ({error})',
                    hint="Check both names: a model is written hf:owner/name. "
                    "For a private or gated one, set HF_TOKEN or run `hf auth login`.",
                    option=option,
                ) from None
            trouble = f"the hub cannot be reached ({error})"
        else:
            remember(context, subject, {"commit": commit})
            return commit
    if is_offline(context) and not known:
        known = _in_hub_cache(repository, revision)
    if not known:
        raise not_downloaded(f"hf:{repository}", trouble, option)
    context.warn(f'{trouble}; using commit {known["commit"]}, the last seen for "{revision}" of {repository}')
    return str(known["commit"])


def not_downloaded(what: str, trouble: str, option: str) -> StepError:
    return StepError(
        f"{what} has not been downloaded, and {trouble}",
        hint="Run once with the network, without --offline or HF_HUB_OFFLINE.",
        option=option,
    )


def kind_and_name(repository: str) -> tuple[str, str]:
    """A data set is written datasets/owner/name. No model's name has so many parts."""
    return ("dataset", repository.partition("/")[2]) if repository.count("/") == 2 else ("model", repository)


def cache_folder(repository: str) -> Path:
    """Its place in the Hugging Face cache."""
    kind, name = kind_and_name(repository)
    return Path(constants.HF_HUB_CACHE, constants.REPO_ID_SEPARATOR.join([f"{kind}s", *name.split("/")]))


def _in_hub_cache(repository: str, revision: str) -> Json | None:
    """The commit that another tool last saw."""
    with suppress(OSError, ValueError):
        commit = (cache_folder(repository) / "refs" / revision).read_text(encoding="ascii").strip()
        if _COMMIT.fullmatch(commit):
            return {"commit": commit}
    return None


def _ask(repository: str, revision: str, *, patient: bool) -> str:
    """The commit that a download names. A mirror's API may name another, whose files it does not have."""
    get = partial(http.get, timeout=_TIMEOUT if patient else _TIMEOUT_WITH_FALLBACK, retry=patient)

    def named_on(file: str, headers: Mapping[str, str]) -> str | None:
        url = f"{constants.ENDPOINT}/{repository}/resolve/{quote(revision, safe='')}/{quote(file)}"
        try:
            return get(url, _read_commit, headers=headers, only_header=_HEADER)
        except http.RequestError as error:
            if error.status != 404:
                raise
            return None

    def ask(headers: Mapping[str, str]) -> str:
        # The hub names the commit even if the file is missing. A mirror may not, so it is asked for another.
        if commit := named_on("config.json", headers):
            return commit
        commit, files = get(_api_url(repository, revision), _read_listing, headers=headers)
        return next(filter(None, (named_on(file, headers) for file in files[:3])), commit)

    try:
        return ask({})
    except http.RequestError as error:
        if error.status not in (401, 403, 404, 429):
            raise
        # Only the client knows every place that a token may be in.
        from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

        headers = build_hf_headers()
        if "authorization" not in headers:
            raise
        return ask(headers)


def _api_url(repository: str, revision: str) -> str:
    kind, name = kind_and_name(repository)
    return f"{constants.ENDPOINT}/api/{kind}s/{name}/revision/{quote(revision, safe='')}"


def _read_commit(response: HTTPResponse) -> str:
    return _checked(response.headers.get(_HEADER, ""))


def _read_listing(response: HTTPResponse) -> tuple[str, list[str]]:
    """The API's commit and files. Weights come first, since a mirror may hold little else."""
    try:
        model = json.load(response)
        files = [file["rfilename"] for file in model.get("siblings", ())]
        return _checked(model["sha"]), sorted(files, key=lambda file: not file.endswith(_WEIGHTS))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise http.RequestError(_NOT_THE_HUB) from None


def _checked(commit: str) -> str:
    if not _COMMIT.fullmatch(commit):
        raise http.RequestError(_NOT_THE_HUB)
    return commit
