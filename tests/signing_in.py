"""A client's side of OAuth, a step at a time, so that a test can get any one step wrong."""

import base64
import hashlib
import json
import secrets
import threading
from contextlib import asynccontextmanager, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx2

from mcp_memory import AsyncMemory, Settings
from mcp_memory.server.http import http_app
from tests.serving import listening

PUBLIC_URL = "https://memory.example"
"""Never looked up: requests go to the server's own port, as a proxy's would."""
CALLBACK = "https://app.example/callback"


class Connector:
    def __init__(self, http):
        self.http = http
        self.verifier = secrets.token_urlsafe(48)
        self.identity = {}

    async def register(self, **changes):
        metadata = {"client_name": "Notes", "redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"}
        response = await self.http.post("/register", json=metadata | changes)
        if response.is_success:
            self.identity = {name: response.json().get(name) for name in ("client_id", "client_secret")}
        return response

    async def authorize(self, **changes):
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest()).decode().rstrip("=")
        query = {
            "response_type": "code",
            "client_id": self.identity.get("client_id"),
            "redirect_uri": CALLBACK,
            "code_challenge": challenge,
            "code_challenge_method": "S256",
            "state": "a b&c",
            "resource": f"{PUBLIC_URL}/mcp",
        }
        return await self.http.get("/authorize", params=_given(query | changes))

    async def consent_path(self, **changes):
        target = (await self.authorize(**changes)).headers["Location"]
        assert target.startswith(f"{PUBLIC_URL}/consent?"), target
        return target.removeprefix(PUBLIC_URL)

    async def consent(self, key, form=None, headers=None, **changes):
        headers = {"Origin": PUBLIC_URL, **(headers or {})}
        return await self.http.post(
            await self.consent_path(**changes), data={"key": key, **(form or {})}, headers=headers
        )

    async def code(self, key, form=None, **changes):
        return sent_back(await self.consent(key, form, **changes))["code"]

    async def redeem(self, code, **changes):
        form = {"code": code, "code_verifier": self.verifier, "redirect_uri": CALLBACK, "resource": f"{PUBLIC_URL}/mcp"}
        return await self.post("/token", grant_type="authorization_code", **form | changes)

    async def refresh(self, tokens, **changes):
        return await self.post("/token", grant_type="refresh_token", refresh_token=tokens["refresh_token"], **changes)

    async def sign_in(self, key, form=None, **changes):
        if not self.identity:
            await self.register()
        response = await self.redeem(await self.code(key, form, **changes))
        assert response.status_code == 200, response.text
        return response.json()

    async def use(self, tokens):
        return await self.http.get("/v1/ping/", headers={"Authorization": f"Bearer {tokens['access_token']}"})

    async def post(self, path, **form):
        return await self.http.post(path, data=_given(self.identity | form))


def sent_back(response):
    """What the browser takes to the client."""
    return dict(httpx2.URL(response.headers["Location"]).params)


@asynccontextmanager
async def connector_at(url):
    async with httpx2.AsyncClient(base_url=url, timeout=60, trust_env=False) as http:
        yield Connector(http)


@asynccontextmanager
async def connector_of(memory):
    async with listening(memory) as url, connector_at(url) as connector:
        yield connector


@contextmanager
def document_host():
    """Serves `documents` by path: JSON, or a redirect for a text. `asked` lists what was fetched."""
    site = SimpleNamespace(documents={}, asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.asked.append(self.path)
            document = site.documents.get(self.path)
            self.send_response(404 if document is None else 302 if isinstance(document, str) else 200)
            self.send_header("Location", str(document)[:200])
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())

        def log_message(self, *_):
            pass

    def publish(**changes):
        url = f"http://{site.name}/client.json"
        site.documents["/client.json"] = {
            "client_id": url,
            "client_name": "Chat",
            "redirect_uris": [CALLBACK],
            **changes,
        }
        return url

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        site.name, site.publish = f"127.0.0.1:{server.server_port}", publish
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield site
        server.shutdown()


def in_memory(memory, address="127.0.0.1"):
    """A connector whose requests for the public URL go straight into a server."""
    transport = httpx2.ASGITransport(http_app(memory), client=(address, 1))
    return Connector(httpx2.AsyncClient(transport=transport, base_url=PUBLIC_URL))


@asynccontextmanager
async def oauth_world(folder, clock):
    """A store with a key, a registered `app`, and two hosts of metadata documents, of which one is on the list."""
    with document_host() as listed, document_host() as unlisted:

        def server(**changes):
            settings = {"dir": folder, "public_url": PUBLIC_URL, "client_metadata_hosts": listed.name}
            return AsyncMemory(Settings(**settings | changes), clock=clock)

        world = SimpleNamespace(server=server, memory=server(), clock=clock, listed=listed, unlisted=unlisted)
        stored, world.key = await world.memory.create_key("phone")
        world.key_id, world.app = stored.id, in_memory(world.memory)
        await world.app.register()
        yield world


def _given(fields):
    return {name: value for name, value in fields.items() if value is not None}
