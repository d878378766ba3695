"""mcp-memory-service, through its own stdio server."""

import json
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.client import Launch, Session
from benchmarks.plan import BenchmarkError
from benchmarks.systems.base import TOP_K, Memory, System
from benchmarks.systems.environments import Environment, run
from benchmarks.systems.model import WEIGHTS, WIDTH, model_folder, require_our_vector

ENVIRONMENT = Environment("service", ["mcp-memory-service[sqlite]==12.4.0", "tokenizers<1"])
HOME = ENVIRONMENT.folder / "home"
DATABASE = "memories.db"
SETTINGS = {
    "MCP_MEMORY_STORAGE_BACKEND": "sqlite_vec",
    "MCP_MEMORY_USE_ONNX": "1",
    "MCP_MEMORY_ONNX_ALLOW_DOWNLOAD": "0",
    "MCP_MEMORY_ONNX_PROVIDERS": "CPUExecutionProvider",
    "MCP_HYBRID_FUSION_METHOD": "rrf",
    "MCP_SEMANTIC_DEDUP_ENABLED": "false",  # it would refuse texts that are merely alike
    "MCP_QUALITY_SYSTEM_ENABLED": "false",
    "MCP_BACKUP_ENABLED": "false",
    "MCP_MDNS_ENABLED": "false",
    "HF_HUB_OFFLINE": "1",
}
HASH = re.compile(r"[Hh]ash: ([0-9a-f]{64})")


class ServiceMemory(Memory):
    """It has no users, so a folder holds one."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._hashes: dict[str, str] = {}

    async def add(self, user: str, text: str) -> str:
        if text not in self._hashes:  # it answers an exact repeat with an error
            (self._hashes[text],) = HASH.findall(await self.session.text("memory_store", content=text))
        return self._hashes[text]

    async def search(self, user: str, query: str) -> list[str]:
        return await _search(self.session, query, "hybrid")


class Service(System):
    name = "service"
    title = "mcp-memory-service 12.4.0"
    memory = ServiceMemory
    rankings = ({}, {"MCP_HYBRID_FUSION_METHOD": "weighted_average"}, {"MCP_HYBRID_SEARCH_ENABLED": "false"})

    def install(self) -> None:
        ENVIRONMENT.build(_python_with_sqlite_extensions(), _install_model)

    async def verify(self, empty_folder: Path) -> None:
        by_keyword = "The quarterly tax forms were filed by Mr Hundertpuppyson at the town hall."
        others = ("A young dog plays.", "Rain is due.", "Bread needs yeast.", "Trains run late.")
        async with self.serve(empty_folder) as memory:
            wanted, *_ = [await memory.add("probe", text) for text in (by_keyword, *others)]
            # Its trigram index finds the word inside the surname; the embedding prefers the dog.
            hybrid = await memory.search("probe", "puppy")
            semantic = await _search(memory.session, "puppy", "semantic")
        require_our_vector(self.title, by_keyword, _first_vector(empty_folder / DATABASE))
        if not hybrid.index(wanted) < semantic.index(wanted):
            raise BenchmarkError(f"{self.title} runs without its keyword search")

    def launch(self, folder: Path) -> Launch:
        places = {"HOME": HOME, "MCP_MEMORY_BASE_DIR": folder, "MCP_MEMORY_SQLITE_PATH": folder / DATABASE}
        return Launch([ENVIRONMENT.python, "-m", "mcp_memory_service.server"], {**SETTINGS, **places})


async def _search(session: Session, query: str, mode: str) -> list[str]:
    reply = await session.text("memory_search", query=query, mode=mode, limit=TOP_K)
    if reply.startswith("Error"):  # sent as a success
        raise BenchmarkError(f"memory_search failed: {reply}")
    return HASH.findall(reply)


def _first_vector(database: Path) -> NDArray[np.float32]:
    with closing(sqlite3.connect(database)) as connection:
        (chunk,) = connection.execute("SELECT vectors FROM memory_embeddings_vector_chunks00").fetchone()
    return np.frombuffer(chunk, dtype=np.float32, count=WIDTH)


def _python_with_sqlite_extensions() -> str:
    check = "import sqlite3; print(hasattr(sqlite3.Connection, 'enable_load_extension'))"
    for python in (sys.executable, "/usr/bin/python3"):
        if Path(python).exists() and run(python, "-c", check) == "True":
            return python
    raise BenchmarkError("mcp-memory-service needs a Python whose sqlite3 loads extensions, such as Debian's python3")


def _install_model() -> None:
    """Put our model where it looks for its default one."""
    folder = HOME / ".cache" / "mcp_memory" / "onnx_models" / "all-MiniLM-L6-v2" / "onnx"
    folder.mkdir(parents=True)
    shutil.copyfile(model_folder() / WEIGHTS, folder / "model.onnx")
    # fastembed overrides the file's padding and cut at 128 tokens; left in, they would slow this peer alone.
    tokenizer = json.loads((model_folder() / "tokenizer.json").read_bytes())
    tokenizer["padding"] = None
    tokenizer["truncation"]["max_length"] = 512
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
