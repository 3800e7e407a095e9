"""Keeps credentials out of whatever is shown or stored."""

import re

_USER = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s\"']*")


def without_user(text: str) -> str:
    return _USER.sub("", text)


def redact(text: str) -> str:
    """Drop the user, password and query of each URL in `text`. A signed URL's secret is its query."""
    return _QUERY.sub(r"\1", without_user(text))
