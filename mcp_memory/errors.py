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


class McpMemoryError(Exception):
    """Base of the errors whose message is fit to show to a user or a model."""


class InvalidInputError(McpMemoryError):
    pass


class PrivacyError(InvalidInputError):
    pass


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
