"""API keys. Only their hashes are stored, and each request reads them afresh."""

import hashlib
import hmac
import secrets
from datetime import UTC, datetime

from mcp_memory.core.use_cases import UseCases, reads, writes
from mcp_memory.errors import AuthenticationError, NotFoundError
from mcp_memory.records import Access, ApiKey
from mcp_memory.rules import inputs
from mcp_memory.rules.scopes import Caller
from mcp_memory.store.small_files import Keys

_MANAGE = "manage keys"


class KeyRing(UseCases):
    @writes
    def create_key(
        self,
        name: str,
        *,
        user_id: str | None = None,
        app_id: str | None = None,
        read_only: bool = False,
        rate_limit: int | None = None,
    ) -> tuple[ApiKey, str]:
        """A new key and its secret, which cannot be shown again. `rate_limit` is in requests a minute."""
        self._check_unbound(_MANAGE)
        ids = {"user_id": user_id, "app_id": app_id}
        # Elsewhere an empty id means none. Here that would turn an unset shell variable into a key to everything.
        named = {field: inputs.name(value, field) for field, value in ids.items() if value is not None}
        bound = Caller(Access()).carrying(named, everyone=True)
        limit = None if rate_limit is None else inputs.count(rate_limit, "rate_limit")
        access = Access(bound.user_id, bound.app_id, read_only)
        key = ApiKey(secrets.token_hex(4), inputs.name(name, "name"), access, limit, self._runtime.now())
        secret = f"mcpm_{secrets.token_urlsafe(32)}"
        with self._runtime.store.transaction() as transaction:
            transaction.files.save_keys(Keys({**self._stored().by_hash, _hashed(secret): key}))
        return key, secret

    @reads
    def list_keys(self) -> tuple[ApiKey, ...]:
        self._check_unbound(_MANAGE)
        return tuple(self._stored().by_hash.values())

    @writes
    def revoke_key(self, key_id: str) -> None:
        """Takes effect on the next request, in every process. Revoking the last key does not open the server."""
        self._check_unbound(_MANAGE)
        with self._runtime.store.transaction() as transaction:
            stored = self._stored().by_hash
            kept = {hashed: key for hashed, key in stored.items() if key.id != key_id}
            if len(kept) == len(stored):
                raise NotFoundError("No key has that id. `mcp-memory keys list` shows the ids.")
            transaction.files.save_keys(Keys(kept))

    @reads
    def requires_key(self) -> bool:
        return self._runtime.settings.api_key is not None or self._runtime.store.files.keys() is not None

    @reads
    def authenticate(self, secret: str | None) -> ApiKey | None:
        """The key with this secret, or None if the store asks for no key."""
        configured, stored = self._runtime.settings.api_key, self._runtime.store.files.keys()
        if configured is None and stored is None:
            return None
        if not secret:
            raise AuthenticationError("This server needs a key. Send it in the header `Authorization: Bearer KEY`.")
        hashed = _hashed(secret)
        if configured is not None and hmac.compare_digest(hashed, _hashed(configured.get_secret_value())):
            return ApiKey("environment", "MCP_MEMORY_API_KEY", Access(), None, datetime.fromtimestamp(0, UTC))
        if stored is None or hashed not in stored.by_hash:
            raise AuthenticationError("This key is unknown or revoked. Make one with `mcp-memory keys create`.")
        return stored.by_hash[hashed]

    def _stored(self) -> Keys:
        return self._runtime.store.files.keys() or Keys()


def _hashed(secret: str) -> str:
    # A secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()
