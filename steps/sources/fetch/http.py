"""Requests through urllib. One is made before every build, and a library would slow a cached run.

Ready to send, urllib has taken 0.09 s, httpx 0.18 s, and fsspec or the hub's client 0.3 s.
"""

import base64
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from http.client import HTTPException, HTTPResponse
from typing import Any, TypeVar
from urllib.parse import quote, unquote, urlsplit

from engine import tls_context

T = TypeVar("T")

PAUSES = (0.5, 1.0, 2.0)
"""Seconds to wait before each further attempt."""
_PASSING = (408, 429, 500, 502, 503, 504)


class RequestError(Exception):
    """Its text never holds the address, which may hold credentials."""

    def __init__(self, reason: str, *, status: int | None = None, may_pass: bool = False) -> None:
        super().__init__(reason)
        self.status = status
        self.may_pass = may_pass or status in _PASSING


class _Redirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, request: urllib.request.Request, *rest: Any) -> urllib.request.Request | None:
        target = urlsplit(rest[-1])
        if target.scheme not in ("https", request.type):
            raise RequestError("it redirects to an address that is not https")
        if onward := super().redirect_request(request, *rest):
            onward.method = request.method
            if target[:2] != urlsplit(request.full_url)[:2]:  # Another server must not see credentials.
                onward.remove_header("Authorization")
        return onward


class _Answered(urllib.request.HTTPErrorProcessor):
    """An answer with the header that was asked for is neither followed nor an error."""

    def __init__(self, header: str | None) -> None:
        self.header = header

    def http_response(self, request: urllib.request.Request, response: HTTPResponse) -> Any:
        is_answer = self.header and self.header in response.headers
        return response if is_answer else super().http_response(request, response)

    https_response = http_response


def public(url: str) -> str:
    """The address without the parts that may be secret: user, password, query and fragment."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def get(
    url: str,
    read: Callable[[HTTPResponse], T],
    *,
    timeout: float,
    retry: bool,
    headers: Mapping[str, str],
    only_header: str | None = None,
) -> T:
    """What `read` makes of the answer. With `retry`, a failure that may pass is tried again."""

    def attempt() -> T:
        request = _request(url, headers, "HEAD" if only_header else "GET")
        return _attempt(request, read, timeout, only_header)

    for pause in PAUSES if retry else ():
        try:
            return attempt()
        except RequestError as error:
            if not error.may_pass:
                raise
        time.sleep(pause)
    return attempt()


def _request(url: str, headers: Mapping[str, str], method: str) -> urllib.request.Request:
    parts = urlsplit(url)
    address = parts._replace(
        netloc=parts.netloc.rpartition("@")[2],
        path=quote(parts.path, safe="%/:@!$&'()*+,;=~"),
        query=quote(parts.query, safe="%/:@!$&'()*+,;=~?[]"),
    )
    headers = {"User-Agent": "onnx-recipe-engine", **headers}
    if parts.username:
        login = base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode())
        headers = {"Authorization": f"Basic {login.decode()}", **headers}
    return urllib.request.Request(address.geturl(), headers=headers, method=method)


def _attempt(
    request: urllib.request.Request, read: Callable[[HTTPResponse], T], timeout: float, header: str | None
) -> T:
    try:
        secure = urllib.request.HTTPSHandler(context=tls_context())
        opener = urllib.request.build_opener(secure, _Redirects, _Answered(header))
        with opener.open(request, timeout=timeout) as response:
            return read(response)
    except urllib.error.HTTPError as error:
        error.close()
        raise RequestError(f"the server answered with status {error.code}", status=error.code) from None
    except urllib.error.URLError as error:
        if isinstance(error.reason, ssl.SSLCertVerificationError):
            raise RequestError(f"its certificate is not trusted ({error.reason.verify_message})") from None
        raise RequestError(
            getattr(error.reason, "strerror", None) or str(error.reason), may_pass=True
        ) from None
    except TimeoutError:
        raise RequestError(f"the server sent nothing for {timeout:g} seconds", may_pass=True) from None
    except (HTTPException, ConnectionError, ssl.SSLError):
        raise RequestError("the connection broke", may_pass=True) from None
