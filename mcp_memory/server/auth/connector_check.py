"""For `doctor --url`: makes the requests that a connector makes before it signs in."""

import re
from typing import Any

import httpx2

from mcp_memory.errors import ConfigurationError
from mcp_memory.rules.oauth import SERVER_METADATA_PATH

_SECONDS = 10  # As long as claude.ai waits.
_PASS_ALL = "Have the proxy or tunnel pass every path to the server, /.well-known/ included."


async def check_discovery(url: str, http: httpx2.AsyncClient) -> str:
    """Says what a connector would find at the MCP endpoint `url`, or raises with what would stop it.

    `http` must send no key. Nothing is registered or changed.
    """
    refused = await _ask(http, "POST", url)
    if refused.status_code == httpx2.codes.MISDIRECTED_REQUEST:
        raise ConfigurationError(f"The server does not know this name. Start it with {_setting_for(url)}.")
    if refused.status_code != httpx2.codes.UNAUTHORIZED:
        raise ConfigurationError(
            f"{url} answered {refused.status_code} to a request without a key, where a connector needs 401. Check "
            f"that the server runs with {_setting_for(url)}, and that no login page or redirect is in front of it."
        )
    if not (named := re.search(r'resource_metadata="([^"]+)"', refused.headers.get("WWW-Authenticate", ""))):
        raise ConfigurationError(f"The server takes keys, but OAuth is off. Start it with {_setting_for(url)}.")
    issuer = url.removesuffix("/mcp")
    if not named[1].startswith(f"{issuer}/"):
        raise ConfigurationError(
            f"The server says that its address is {named[1].partition('/.well-known/')[0]!r:.200}. Connect to /mcp "
            f"there, or start it with {_setting_for(url)}."
        )
    resource = await _document(http, named[1])
    server = await _document(http, issuer + SERVER_METADATA_PATH)
    found = (resource.get("resource"), resource.get("authorization_servers"), server.get("issuer"))
    if found != (url, [issuer], issuer) or server.get("code_challenge_methods_supported") != ["S256"]:
        raise ConfigurationError(f"The OAuth metadata at {issuer} is not this server's. {_PASS_ALL}")
    for path in ("/authorize", "/register", "/token"):
        if (status := (await _ask(http, "POST", issuer + path)).status_code) not in (400, 401):
            raise ConfigurationError(
                f"{issuer}{path} answered {status} to an empty request, instead of 400 or 401. {_PASS_ALL}"
            )
    if (ready := await _ask(http, "GET", f"{issuer}/ready")).status_code == httpx2.codes.SERVICE_UNAVAILABLE:
        raise ConfigurationError(f"OAuth works, but the server is not ready: {ready.text:.300}")
    return f"OAuth discovery works; give a connector {url}"


async def _document(http: httpx2.AsyncClient, url: str) -> dict[str, Any]:
    response = await _ask(http, "GET", url)
    try:
        document = response.json()
    except ValueError:
        document = None
    if not response.is_success or not isinstance(document, dict):
        raise ConfigurationError(f"{url} answered {response.status_code}, without OAuth's metadata. {_PASS_ALL}")
    return document


async def _ask(http: httpx2.AsyncClient, method: str, url: str) -> httpx2.Response:
    try:
        return await http.request(method, url, timeout=_SECONDS, follow_redirects=False)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise ConfigurationError(
            f"{url} cannot be reached: {str(error) or type(error).__name__}. "
            "Check the name, the certificate, and that the tunnel or proxy runs."
        ) from error


def _setting_for(url: str) -> str:
    return f"MCP_MEMORY_PUBLIC_URL={url.removesuffix('/mcp')}"
