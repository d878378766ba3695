"""Turns whatever a local model's libraries raise into our own error."""

from collections.abc import Iterator
from contextlib import contextmanager

from mcp_memory.errors import EmbeddingError


@contextmanager
def translated(purpose: str, choice: str, setting: str) -> Iterator[None]:
    try:
        yield
    except EmbeddingError:
        raise
    except Exception as error:  # onnxruntime, tokenizers and the hub raise classes with no narrower common base.
        raise EmbeddingError(
            f"The {purpose} model {choice} could not be downloaded, loaded or run: {str(error).rstrip('.'):.300}. "
            f"Check the connection to huggingface.co, or set {setting} to a fastembed model or a local folder."
        ) from error
