"""The local models, through fastembed: one that embeds and one that reranks. Each loads on first use."""

import hashlib
import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mcp_memory.errors import EmbeddingError
from mcp_memory.rules.search.ranking import Floats
from mcp_memory.settings import DEFAULT_EMBEDDING_MODEL, Settings

_MODEL_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_optimized.onnx", "model.onnx")
# fastembed keeps one registry of models for the whole process.
_loading = threading.Lock()


class Embedder:
    def __init__(self, settings: Settings) -> None:
        self._choice = settings.embedding_model
        self._cache = settings.model_cache
        self._model: Any = None
        self._label = lru_cache(maxsize=8192)(self.embed)
        self._labels = lru_cache(maxsize=8)(self._stack_labels)

    @cached_property
    def name(self) -> str:
        """What a store records. A folder is known by its weights, so it can be moved but not swapped."""
        folder = _folder(self._choice)
        if folder is None:
            return self._choice
        with self._translated(), (folder / _model_file(folder)).open("rb") as weights:
            return f"the local model {hashlib.file_digest(weights, 'sha256').hexdigest()[:16]}"

    def load(self) -> None:
        """Downloads the model if the cache lacks it."""
        if self._model is None:
            with _loading, self._translated():
                self._model = self._model or self._open()

    def embed(self, text: str) -> Floats:
        """A unit vector. One text a call, because an 8-bit model's vector depends on the rest of its batch."""
        self.load()
        with self._translated():
            (vector,) = self._model.embed([text])
        return _unit(vector)

    def embed_query(self, text: str) -> Floats:
        self.load()
        with self._translated():
            (vector,) = self._model.query_embed([text])
        return _unit(vector)

    def legibility(self, text: str) -> float:
        """The share of the text that the model has tokens for. An English model has none for most of Chinese."""
        if text.isascii():
            return 1.0
        self.load()
        with self._translated():
            encoded = self._model.model.tokenizer.encode(text, add_special_tokens=False)
        sizes = [end - start for start, end in encoded.offsets]
        unknown = sum(size for size, token in zip(sizes, encoded.tokens, strict=True) if token in ("[UNK]", "<unk>"))
        return float(1 - unknown / (sum(sizes) or 1))

    def embed_all(self, texts: Sequence[str]) -> Floats:
        return np.stack([self.embed(text) for text in texts])

    def embed_labels(self, texts: Sequence[str]) -> Floats:
        """For texts that come again and again, such as the descriptions of categories."""
        return self._labels(tuple(texts))

    def _stack_labels(self, texts: tuple[str, ...]) -> Floats:
        return np.stack([self._label(text) for text in texts])

    def _open(self) -> Any:
        from fastembed import TextEmbedding

        folder = _folder(self._choice)
        if folder is not None:
            width = json.loads((folder / "config.json").read_bytes())["hidden_size"]
            _register(self.name, width, _model_file(folder), first_token=_pools_first_token(folder))
            return TextEmbedding(self.name, str(self._cache), specific_model_path=str(folder))
        if self._choice == DEFAULT_EMBEDDING_MODEL:
            _register(self._choice, 384, "onnx/model_quantized.onnx")
            # For this model and one short text, more threads gain nothing, and they spin while they wait.
            return TextEmbedding(self._choice, str(self._cache), threads=1)
        return TextEmbedding(self._choice, str(self._cache))

    def _translated(self) -> Any:
        return _translated("embedding", self._choice, "MCP_MEMORY_EMBEDDING_MODEL")


class Reranker:
    def __init__(self, settings: Settings) -> None:
        self._choice = settings.rerank_model
        self._cache = settings.model_cache
        self._model: Any = None

    def logits(self, query: str, texts: Sequence[str]) -> list[float]:
        with _translated("reranking", self._choice, "MCP_MEMORY_RERANK_MODEL"):
            with _loading:
                self._model = self._model or self._open()
            return [float(each) for each in self._model.rerank(query, list(texts), batch_size=8)]

    def _open(self) -> Any:
        from fastembed.rerank.cross_encoder import TextCrossEncoder

        folder = _folder(self._choice)
        if folder is None:
            return TextCrossEncoder(self._choice, str(self._cache))
        # The name only says where in the folder the weights are: onnx/model.onnx.
        default = Settings.model_fields["rerank_model"].default
        return TextCrossEncoder(default, str(self._cache), specific_model_path=str(folder))


@contextmanager
def _translated(purpose: str, choice: str, setting: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # onnxruntime, tokenizers and the hub raise classes with no narrower common base.
        raise EmbeddingError(
            f"The {purpose} model {choice} could not be downloaded, loaded or run: {str(error).rstrip('.'):.300}. "
            f"Check the connection to huggingface.co, or set {setting} to a fastembed model or a local folder."
        ) from error


def _register(name: str, width: int, model_file: str, *, first_token: bool = False) -> None:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if all(each["model"] != name for each in TextEmbedding.list_supported_models()):
        pooling = PoolingType.CLS if first_token else PoolingType.MEAN
        TextEmbedding.add_custom_model(name, pooling, True, ModelSource(hf=name), width, model_file)


def _folder(choice: str) -> Path | None:
    """A path starts with /, ~, . or a drive. Anything else is a model's name, whatever the working folder holds."""
    path = Path(choice).expanduser()
    return path.absolute() if path.is_absolute() or choice.startswith(".") else None


def _model_file(folder: Path) -> str:
    for name in _MODEL_FILES:
        if (folder / name).is_file():
            return name
    raise FileNotFoundError(f"the folder holds none of {', '.join(_MODEL_FILES)}")


def _pools_first_token(folder: Path) -> bool:
    config = folder / "1_Pooling" / "config.json"
    return config.is_file() and bool(json.loads(config.read_bytes()).get("pooling_mode_cls_token"))


def _unit(vector: Floats) -> Floats:
    return (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)
