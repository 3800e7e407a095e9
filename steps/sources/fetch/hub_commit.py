"""Resolves a hub revision to a commit. This runs before every build, so it avoids the slow hub client."""

import json
import re
from collections.abc import Mapping
from http.client import HTTPResponse
from urllib.parse import quote

from huggingface_hub import constants

from engine import PinContext, StepError
from steps.sources.fetch import http
from steps.sources.fetch.records import recall, remember

_COMMIT = re.compile(r"[0-9a-f]{40}")
_TIMEOUT = 20
_TIMEOUT_WITH_FALLBACK = 3


def is_offline(context: PinContext) -> bool:
    return context.offline or constants.HF_HUB_OFFLINE


def current_commit(repository: str, revision: str, context: PinContext, option: str) -> str:
    """The commit that the hub names now, or the one that it last named if it cannot be asked."""
    if _COMMIT.fullmatch(revision):
        return revision
    url = f"{constants.ENDPOINT}/api/models/{repository}/revision/{quote(revision, safe='')}?expand=sha"
    known = recall(context, url)
    trouble = "this run is offline"
    if not is_offline(context):
        try:
            commit = _ask(url, patient=not known)
        except http.RequestError as error:
            if error.status and not error.may_pass:
                raise StepError(
                    f'the hub has no {repository} at revision "{revision}", or it is private ({error})',
                    hint="Check both names: a model is written hf:owner/name. "
                    "For a private one, set HF_TOKEN or run `hf auth login`.",
                    option=option,
                ) from None
            trouble = f"the hub cannot be reached ({error})"
        else:
            remember(context, url, {"commit": commit})
            return commit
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


def _ask(url: str, *, patient: bool) -> str:
    def ask(headers: Mapping[str, str]) -> str:
        timeout = _TIMEOUT if patient else _TIMEOUT_WITH_FALLBACK
        return http.get(url, _read_commit, timeout=timeout, retry=patient, headers=headers)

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


def _read_commit(response: HTTPResponse) -> str:
    try:
        if match := _COMMIT.fullmatch(json.load(response)["sha"]):
            return match[0]
    except (ValueError, KeyError, TypeError):
        pass
    raise http.RequestError("something other than the hub answered")
