"""Stands between one replica and the store, to count its requests and to act at a chosen one."""

import threading
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Relay(ThreadingHTTPServer):
    def __init__(self, endpoint):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.store = urlsplit(endpoint).netloc
        self.requests = []
        self.before = lambda request: None
        """Gets `METHOD /path?query` before the store does."""
        self.reply = lambda status, content: (status, content)
        """Gives what the replica gets instead of the store's reply."""
        self.fails_condition = lambda request: False
        """Picks the puts with `If-Match` that get a 412 without reaching the store."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = f"{self.command} {unquote(self.path)}"
        self.server.requests.append(request)
        self.server.before(request)
        if "If-Match" in self.headers and self.server.fails_condition(request):
            self.send_error(412)
            return
        store = HTTPConnection(self.server.store)
        store.request(self.command, self.path, body, dict(self.headers))  # Host stays, since it is signed.
        reply = store.getresponse()
        status, content = self.server.reply(reply.status, reply.read())
        store.close()
        self.send_response_only(status)
        headers = {name.lower(): value for name, value in reply.getheaders() if name.lower() != "transfer-encoding"}
        length = {} if self.command == "HEAD" else {"content-length": len(content)}
        for name, value in ({"etag": '"none"'} | headers | length).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def handle(self):
        with suppress(ConnectionError):  # The replica was killed, or gave up waiting.
            super().handle()


@contextmanager
def relay_to(endpoint):
    with Relay(endpoint) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
