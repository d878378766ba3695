"""A model hub on loopback that serves one folder under any name. It also answers as an HTTP or a SOCKS proxy."""

import hashlib
import json
import threading
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from mcp_memory import Settings
from mcp_memory.models.embedder import Embedder

REVISION = "1" * 40


@cache
def default_model_folder():
    Embedder(settings := Settings()).load()
    return next(settings.model_cache.glob("models--Xenova--all-MiniLM-L6-v2/snapshots/*"))


@contextmanager
def hub_of(folder, **renamed):
    """Gives the server, which has its `address` and the `requests` that it got. `renamed` adds files: name=path."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        paths = (each for each in folder.rglob("*") if each.is_file())
        server.files = {each.relative_to(folder).as_posix(): each for each in paths} | renamed
        server.address, server.requests = f"127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        if self.rfile.peek(1)[:1] == b"\5":  # SOCKS 5 without a password, to an IPv4 address.
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\5\0")
            self.rfile.read(10)
            self.wfile.write(b"\5\0\0\1" + bytes(6))
        super().handle()

    def do_GET(self):
        self.server.requests.append(f"{self.requestline}\n{self.headers}")
        path, files = urlsplit(self.path).path, self.server.files
        if "/resolve/" in path:
            self._reply(files[path.split("/", 5)[5]].read_bytes())
        elif "/tree/" in path:
            listed = [
                {"type": "file", "path": name, "size": file.stat().st_size, "oid": _oid(file.read_bytes())}
                for name, file in files.items()
            ]
            self._reply(json.dumps(listed).encode())
        else:
            model = {"id": "any/model", "sha": REVISION, "siblings": [{"rfilename": name} for name in files]}
            self._reply(json.dumps(model).encode())

    def do_HEAD(self):
        self.do_GET()

    def do_CONNECT(self):
        self.server.requests.append(f"{self.requestline}\n{self.headers}")
        self.send_error(407)

    def _reply(self, body):
        self.send_response(200)
        for name, value in {"Content-Length": len(body), "ETag": _oid(body), "X-Repo-Commit": REVISION}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def _oid(content):
    return hashlib.sha1(content).hexdigest()
