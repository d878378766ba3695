"""A store too large to embed in reasonable time. Its texts are the corpus's; its vectors are real ones with noise."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import cycle
from pathlib import Path
from uuid import uuid4

import numpy as np

from benchmarks.corpus import statements, take
from benchmarks.stores import STORES, USER, scratch
from mcp_memory.records import Scope
from mcp_memory.settings import Settings
from mcp_memory.store.lance.rows import Row
from mcp_memory.store.store import Store

ROWS_PER_COMMIT = 4_096
NOISE = 0.02
TIME_BETWEEN = timedelta(minutes=2)


def store(memories: int, sample: Path) -> Path:
    """The sample is a store whose rows lend their vectors and other fields."""
    kept = STORES / f"ours-synthetic-{memories}"
    if not kept.exists():
        source = _opened(sample, model="").memories
        lenders = [row for piece in source.scan(Scope()) for row in piece.rows]
        with scratch() as parent:
            target = _opened(parent / "store", str(source.recorded_model()))
            for rows in _commits(memories, lenders):
                with target.transaction() as transaction:
                    transaction.put(rows)
            with target.transaction() as transaction:
                transaction.compact()
            (parent / "store").rename(kept)
    return kept


def _opened(folder: Path, model: str) -> Store:
    return Store(Settings(dir=folder, uri=None), lambda: model, lambda: datetime.now(UTC))


def _commits(memories: int, lenders: list[Row]) -> Iterator[list[Row]]:
    texts, turns, random = statements(USER), cycle(lenders), np.random.default_rng(0)
    at = datetime.now(UTC) - memories * TIME_BETWEEN
    for start in range(0, memories, ROWS_PER_COMMIT):
        rows = []
        for text, lender in zip(take(texts, min(ROWS_PER_COMMIT, memories - start)), turns, strict=False):
            at += TIME_BETWEEN
            vectors = lender.vectors + NOISE * random.standard_normal(lender.vectors.shape, np.float32)
            memory = replace(lender.memory, id=str(uuid4()), memory=text, created_at=at, updated_at=at)
            rows.append(Row(memory, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)))
        yield rows
