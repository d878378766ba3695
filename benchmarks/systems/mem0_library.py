"""Mem0's open-source library, behind the wrapper in mem0_server.py."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np

from benchmarks.client import Launch
from benchmarks.plan import BenchmarkError
from benchmarks.systems.base import TOP_K, Memory, System
from benchmarks.systems.environments import Environment, run
from benchmarks.systems.model import WEIGHTS, model_folder, require_our_vector

ENVIRONMENT = Environment("mem0", ["mem0ai[nlp]==2.2.1", "fastembed==0.10.0", "mcp==2.4.1", "spacy==3.8.*", "pip"])
STOP_WORDS = ENVIRONMENT.folder / "bm25"


class Mem0Memory(Memory):
    async def add(self, user: str, text: str) -> str:
        (result,) = json.loads(await self.session.text("add", user_id=user, text=text))["results"]
        return str(result["id"])

    async def search(self, user: str, query: str) -> list[str]:
        reply = json.loads(await self.session.text("search", user_id=user, query=query, top_k=TOP_K))
        return [result["id"] for result in reply["results"]]


class Mem0(System):
    name = "mem0"
    title = "Mem0 2.2.1"
    memory = Mem0Memory

    def install(self) -> None:
        ENVIRONMENT.build(sys.executable, _install_language_data)

    async def verify(self, empty_folder: Path) -> None:
        text = "The mice ate through two sacks of flour."
        async with self.serve(empty_folder) as memory:
            memory_id = await memory.add("probe", text)
            # Only a lemmatiser leads from "mouse" to "mice", so a keyword score proves spaCy and BM25 together.
            reply = await memory.session.text("inspect", user_id="probe", memory_id=memory_id, query="mouse")
        signals = json.loads(reply)
        require_our_vector(self.title, text, np.array(signals["vector"], dtype=np.float32))
        if not signals["bm25_score"] > 0:
            raise BenchmarkError(f"{self.title} runs without its lemmatised keyword search")

    def launch(self, folder: Path) -> Launch:
        server = Path(__file__).with_name("mem0_server.py")
        return Launch(
            [ENVIRONMENT.python, server, folder, model_folder(), WEIGHTS, STOP_WORDS],
            {"MEM0_TELEMETRY": "False", "MEM0_DIR": ENVIRONMENT.folder / "home", "HF_HUB_OFFLINE": "1"},
        )


def _install_language_data() -> None:
    _install_spacy_model()
    # fastembed's BM25 "model" is a stop-word list. Mem0 has already dropped spaCy's stop words, so those serve.
    words = run(ENVIRONMENT.python, "-c", "from spacy.lang.en import STOP_WORDS; print(*STOP_WORDS, sep='\\n')")
    STOP_WORDS.mkdir()
    (STOP_WORDS / "english.txt").write_text(words, encoding="utf-8")


def _install_spacy_model() -> None:
    micromamba = shutil.which("micromamba")
    if not micromamba:
        run(ENVIRONMENT.python, "-m", "spacy", "download", "en_core_web_sm")
        return
    prefix = ENVIRONMENT.folder / "spacy-model"
    run(micromamba, "create", "-y", "-p", prefix, "-c", "conda-forge", "--no-deps", "spacy-model-en_core_web_sm=3.8.0")
    (metadata,) = prefix.rglob("en_core_web_sm-*.dist-info")
    (site_packages,) = ENVIRONMENT.folder.glob("lib/python*/site-packages")
    (site_packages / "spacy-model.pth").write_text(str(metadata.parent))
