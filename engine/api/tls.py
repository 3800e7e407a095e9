"""The system's certificate authorities. Reading them takes half as long as a request, and can start early."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ssl import SSLContext


def tls_context() -> "SSLContext":
    """`ssl.create_default_context()`, made once. It is shared, so do not change it."""
    return start_reading_authorities().result()


def start_reading_authorities() -> "Future[SSLContext]":
    return _reading(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _reading(*_places: str | None) -> "Future[SSLContext]":
    import ssl

    return ThreadPoolExecutor(1).submit(ssl.create_default_context)
