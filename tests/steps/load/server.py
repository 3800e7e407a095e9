"""A real HTTP or TLS server on loopback, whose answers a test sets."""

import hashlib
import socket
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        fault = server.faults.pop(0) if server.faults else None
        server.requests.append((self.command, self.path, self.headers.get("Authorization")))
        body = server.files.get(path)
        if server.is_down:
            self.close_connection = True
        elif isinstance(fault, int):
            self.answer(fault)
        elif path in server.redirects:
            self.answer(302, Location=server.redirects[path], **server.headers_at.get(path, {}))
        elif server.authorization not in (None, self.headers.get("Authorization")):
            self.answer(401)
        elif body is None:
            self.answer(*server.missing, **server.headers_at.get(path, {}))
        else:
            tag = f'"{hashlib.sha256(body).hexdigest()}"'
            headers = {**({"ETag": tag} if server.sends_tags else {}), **server.headers_at.get(path, {})}
            if self.headers.get("If-None-Match") == tag:
                self.answer(304)
            else:
                self.answer(200, body, cut=fault == "cut", **headers)

    do_HEAD = do_GET

    def answer(self, status, body=b"", *, cut=False, **headers):
        self.server.statuses.append(status)
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if cut else body)

    def log_message(self, *_):
        pass


def _loopback_only(host, *rest, resolve=socket.getaddrinfo, **options):
    """A client that is not pointed at the test's server must fail, not reach a real one."""
    assert host == "127.0.0.1", f"the test tried to reach {host}"
    return resolve(host, *rest, **options)


@contextmanager
def serve(certificate=None):
    """`faults` are used up one a request: a status, or "cut" for half of the body."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate.configure_cert(context)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url = f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
    server.files, server.redirects, server.headers_at = {}, {}, {}
    server.faults, server.requests, server.statuses = [], [], []
    server.missing = 404, b""
    server.authorization, server.is_down, server.sends_tags = None, False, True
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        with patch("socket.getaddrinfo", _loopback_only):
            yield server
    finally:
        server.shutdown()
        server.server_close()
