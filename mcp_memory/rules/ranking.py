"""The ranker: one formula for turns of a conversation and for standalone facts. docs/search.md explains it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mcp_memory.records import Hit, Memory
from mcp_memory.rules import words
from mcp_memory.rules.filters import Columns, Mask

Floats: TypeAlias = NDArray[np.float32]
Slots: TypeAlias = NDArray[np.intp]

KEYWORD_WEIGHT = 0.6
RERANK_WEIGHT = 0.03
RERANK_DEPTH = 30
CRITERIA_WEIGHT = 0.5
CRITERIA_DEPTH = 50
FEEDBACK_LIFT: Mapping[str | None, float] = {"POSITIVE": 0.03, "NEGATIVE": -0.2}


class Corpus(Columns, Protocol):
    """One user's memories, as the ranker reads them. Arrays have one element for each slot."""

    def __len__(self) -> int: ...
    def cosines(self, vector: Floats) -> Floats: ...
    def vectors(self, slot: int) -> Floats: ...
    def postings(self, term: str) -> tuple[Slots, Floats]: ...
    def floats(self, name: str) -> Floats: ...
    @property
    def mean_length(self) -> float: ...


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    now: datetime
    embed: Callable[[str], Floats]
    use_keywords: bool = True


@dataclass(frozen=True, slots=True)
class Ranked:
    memory: Memory
    signals: Mapping[str, float]
    """The terms of the raw score, by name."""
    vectors: Floats

    @property
    def raw(self) -> float:
        return sum(self.signals.values())

    def plus(self, name: str, amount: float) -> "Ranked":
        return Ranked(self.memory, {**self.signals, name: amount}, self.vectors)

    def hit(self, *, explain: bool = False) -> Hit:
        raw = self.raw
        score = math.tanh(max(0.0, raw))
        if not explain:
            return Hit(self.memory, score)
        scale = score / raw if raw > 0 else 0.0
        return Hit(self.memory, score, {name: amount * scale for name, amount in self.signals.items() if amount})


def rank(corpus: Corpus, visible: Mask, query: Query, depth: int) -> list[Ranked]:
    """The best `depth` of the visible memories."""
    signals = {"semantic": corpus.cosines(query.embed(query.text)), "feedback": corpus.floats("lift")}
    if query.use_keywords:
        signals["keywords"] = KEYWORD_WEIGHT * keyword_match(corpus, words.terms(query.text))
    raw = np.sum(list(signals.values()), axis=0)
    return [
        Ranked(corpus.memory(slot), {name: float(each[slot]) for name, each in signals.items()}, corpus.vectors(slot))
        for slot in best_slots(raw, visible, depth)
    ]


def keyword_match(corpus: Corpus, terms: Sequence[str]) -> Floats:
    """BM25 as a share of what the query could score. Terms that no memory has count too, so one stray hit is small."""
    matched = np.zeros(len(corpus.floats("length")), np.float32)
    possible = 0.0
    for term in dict.fromkeys(terms):
        slots, counts = corpus.postings(term)
        idf = math.log(1 + (len(corpus) - len(slots) + 0.5) / (len(slots) + 0.5))
        relative_length = corpus.floats("length")[slots] / corpus.mean_length
        matched[slots] += idf * counts * 2.2 / (counts + 1.2 * (0.6 + 0.4 * relative_length))
        possible += idf
    return matched / np.float32(possible or 1)


def best_slots(scores: Floats, among: Mask, most: int) -> list[int]:
    slots = np.flatnonzero(among)
    if len(slots) > most:
        slots = slots[np.argpartition(scores[slots], -most)[-most:]]
    best: list[int] = slots[np.argsort(-scores[slots], kind="stable")].tolist()
    return best


def best_first(ranked: Sequence[Ranked]) -> list[Ranked]:
    """Of two that score the same, the newer comes first."""
    return sorted(ranked, key=lambda each: (each.raw, each.memory.created_at), reverse=True)


def with_criteria(ranked: Sequence[Ranked], criteria: Floats, weights: Sequence[float]) -> list[Ranked]:
    shares = np.float32(weights) / (sum(map(abs, weights)) or 1)
    fits = (float((each.vectors @ criteria.T).max(axis=0) @ shares) for each in ranked)
    return best_first([each.plus("criteria", CRITERIA_WEIGHT * fit) for each, fit in zip(ranked, fits, strict=True)])


def with_reranker(ranked: Sequence[Ranked], logits: Sequence[float]) -> list[Ranked]:
    """Blends, since the cross-encoder alone recalls less than the first stage."""
    return best_first([each.plus("rerank", RERANK_WEIGHT * logit) for each, logit in zip(ranked, logits, strict=True)])
