"""The least that makes Mem0's library an MCP server. It runs in Mem0's environment and imports nothing of ours."""

import json
import sys
from functools import partialmethod
from pathlib import Path

from fastembed import SparseTextEmbedding, TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from mcp.server import MCPServer
from mem0 import Memory

MODEL = "local/embedding-model"
WIDTH = 384


def use_local_models(model_folder: str, weights: str, stop_words: str) -> None:
    """Mem0 passes fastembed a name and nothing else, so the folders are bound here."""
    TextEmbedding.add_custom_model(
        MODEL, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=MODEL), dim=WIDTH, model_file=weights
    )
    TextEmbedding.__init__ = partialmethod(TextEmbedding.__init__, specific_model_path=model_folder)
    SparseTextEmbedding.__init__ = partialmethod(SparseTextEmbedding.__init__, specific_model_path=stop_words)


def serve(folder: Path) -> None:
    qdrant = {"path": str(folder / "qdrant"), "on_disk": True, "embedding_model_dims": WIDTH}
    memory = Memory.from_config(
        {
            "embedder": {"provider": "fastembed", "config": {"model": MODEL, "embedding_dims": WIDTH}},
            "vector_store": {"provider": "qdrant", "config": qdrant},
            "llm": {"provider": "openai", "config": {"api_key": "never-called"}},
            "history_db_path": str(folder / "history.db"),
        }
    )
    server = MCPServer("mem0", log_level="WARNING")
    tool = server.tool(structured_output=False)

    # The tools are async only to spare each call a hop to a worker thread.
    @tool
    async def add(user_id: str, text: str) -> str:
        return json.dumps(memory.add(text, user_id=user_id, infer=False))

    @tool
    async def search(user_id: str, query: str, top_k: int) -> str:
        return json.dumps(memory.search(query, filters={"user_id": user_id}, top_k=top_k, threshold=0))

    @tool
    async def inspect(user_id: str, memory_id: str, query: str) -> str:
        (result,) = memory.search(query, filters={"user_id": user_id}, threshold=0, explain=True)["results"]
        (point,) = memory.vector_store.client.retrieve(memory.collection_name, [memory_id], with_vectors=True)
        return json.dumps(result["score_details"] | {"vector": point.vector[""]})

    server.run()


if __name__ == "__main__":
    use_local_models(*sys.argv[2:])
    serve(Path(sys.argv[1]))
