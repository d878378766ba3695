"""Every error that mcp-memory raises. Each message names the cause and the way out.

McpMemoryError
├── InvalidInputError        the call is wrong; nothing changed
│   └── PrivacyError         the text holds something that must not be stored
├── NotFoundError            no such memory, event, export or key
├── AuthenticationError      the key is missing, unknown or revoked
├── ForbiddenError           the key may not do this
│   └── RetentionError       the user has paused or refused storage
├── ConfigurationError       a setting is wrong, or does not fit the store
├── StorageError             the disk or bucket failed
├── EmbeddingError           the embedding or reranking model did not load or run
└── ExtractionError          the language model gave no usable answer
"""

import logging
import traceback


class McpMemoryError(Exception):
    """Base of the errors whose message is fit to show to a user or a model."""


class InvalidInputError(McpMemoryError):
    pass


class PrivacyError(InvalidInputError):
    """`kind` ("a password") was found in `where` ("text"). `reason` says so, and what to do, without the outcome.

    The message is for a model or a programmer, and `for_people` for someone who filled in a form. None holds the value.
    """

    def __init__(self, *args: object, kind: str = "", where: str = "", reason: str = "", for_people: str = "") -> None:
        super().__init__(*args)
        self.kind = kind
        self.where = where
        self.reason = reason or str(self)
        self.for_people = for_people or str(self)


class NotFoundError(McpMemoryError):
    pass


class AuthenticationError(McpMemoryError):
    pass


class ForbiddenError(McpMemoryError):
    pass


class RetentionError(ForbiddenError):
    pass


class ConfigurationError(McpMemoryError):
    pass


class StorageError(McpMemoryError):
    pass


class EmbeddingError(McpMemoryError):
    pass


class ExtractionError(McpMemoryError):
    pass


def unexpected(error: Exception) -> str:
    """Logs a bug and returns a message for the caller. The error's own text is left out: it may quote a memory."""
    kind = type(error).__name__
    logging.getLogger("mcp_memory").error("Unexpected %s:\n%s", kind, "".join(traceback.format_tb(error.__traceback__)))
    return f"mcp-memory met an unexpected {kind}. The server's log says where; please report it."
