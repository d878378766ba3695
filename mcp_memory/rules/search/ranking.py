"""The ranker: one formula for turns of a conversation and for standalone facts. docs/search.md explains it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mcp_memory.records import Hit, Memory
from mcp_memory.rules.closeness import Scale
from mcp_memory.rules.filters import Mask
from mcp_memory.rules.search import currency, evidence, words
from mcp_memory.rules.search.corpus import Corpus, Floats, Slots, best_slots
from mcp_memory.rules.search.query import Query
from mcp_memory.rules.search.signals import Scoring, total
from mcp_memory.rules.search.weights import WEIGHTS

__all__ = ["Floats", "Query", "Slots", "best_slots"]

RERANK_WEIGHT = 0.03
RERANK_DEPTH = 30
CRITERIA_WEIGHT = 0.5
CRITERIA_DEPTH = 50
FEEDBACK_LIFT: Mapping[str | None, float] = {"POSITIVE": 0.03, "NEGATIVE": -0.2}


@dataclass(frozen=True, slots=True)
class Ranked:
    memory: Memory
    signals: Mapping[str, float]
    """The terms of the raw score, by name."""
    vectors: Floats
    evidence: float = 0.0
    """How likely it is to answer the query, from 0 to 1."""
    maybe_outdated_by: str | None = None
    best_passage: int = 0

    @property
    def raw(self) -> float:
        return sum(self.signals.values())

    def plus(self, name: str, amount: float) -> "Ranked":
        return replace(self, signals={**self.signals, name: amount})

    def hit(self, *, explain: bool = False) -> Hit:
        raw = self.raw
        score = math.tanh(max(0.0, raw))
        scale = score / raw if raw > 0 else 0.0
        shares = {name: amount * scale for name, amount in self.signals.items() if amount} if explain else None
        passages = words.passages(self.memory.memory)
        passage = passages[self.best_passage].strip() if len(passages) > 1 else None
        return Hit(self.memory, score, shares, self.maybe_outdated_by, passage)


class Ranking(NamedTuple):
    best: list[Ranked]
    unknown: frozenset[str]
    """The terms of the query's words that no memory in reach holds."""


class Scores(NamedTuple):
    slots: Slots
    signals: dict[str, Floats]
    links: currency.Links


def rank(corpus: Corpus, visible: Mask, query: Query, depth: int, retired: Mask | None = None) -> Ranking:
    """The best `depth` of the visible memories. The `retired` ones only lead to their successors."""
    scoring = Scoring(corpus, visible, visible if retired is None else visible | retired, query, WEIGHTS)
    slots, signals, links = scores(scoring, depth)
    places = best_slots(total(signals), visible[slots], depth)
    best = slots[places].tolist()
    amounts = zip(*(each[places].tolist() for each in signals.values()), strict=True)
    ranked = []
    for slot, each, likelihood in zip(best, amounts, evidence.of(scoring, best, links.stands_for), strict=True):
        newer = corpus.memory(links.outdated_by[slot]).id if slot in links.outdated_by else None
        memory, vectors = corpus.memory(slot), corpus.vectors(slot)
        passage = _best_passage(scoring, memory.memory, vectors)
        ranked.append(Ranked(memory, dict(zip(signals, each, strict=True)), vectors, likelihood, newer, passage))
    return Ranking(ranked, frozenset(each.word.term for each in scoring.unknown))


def scores(scoring: Scoring, depth: int) -> Scores:
    """The signals of every memory that can be among the best `depth`."""
    slots = scoring.shortlist(depth)
    successors = currency.successors(scoring, slots)
    slots = np.union1d(slots, np.concatenate([successors.newer, currency.announcements(scoring)]))
    signals = scoring.signals(slots)
    links = currency.lift(scoring, slots, signals, successors)
    signals["feedback"] = scoring.corpus.floats("lift")[slots]
    return Scores(slots, signals, links)


def _best_passage(scoring: Scoring, text: str, vectors: Floats) -> int:
    """By meaning and by words, as a memory is scored."""
    if len(vectors) == 1:
        return 0
    query, passages = scoring.query, words.passages(text)
    fit = query.legibility * query.query_scale.closeness(vectors @ scoring.vector)
    possible = sum(each.weight for each in scoring.keywords)
    # A stem is the start of its word, but for the last letter: "happi".
    sought = [
        (words.folded(each.word.spelling), each.word.term.removesuffix("i"), each.weight / possible)
        for each in scoring.keywords
        if each.is_held
    ]
    for place, passage in enumerate(map(words.folded, passages)):
        held = sum(share for spelling, stem, share in sought if stem in passage or spelling in passage)
        fit[place] += scoring.keyword_weight * held
    return int(fit.argmax())


def best_first(ranked: Sequence[Ranked]) -> list[Ranked]:
    """Of two that score the same, the newer comes first."""
    return sorted(ranked, key=lambda each: (each.raw, each.memory.created_at), reverse=True)


def with_criteria(ranked: Sequence[Ranked], criteria: Floats, weights: Sequence[float], scale: Scale) -> list[Ranked]:
    shares = np.array(weights, np.float32) / (sum(map(abs, weights)) or 1)
    fits = (float(scale.closeness((each.vectors @ criteria.T).max(axis=0)) @ shares) for each in ranked)
    return best_first([each.plus("criteria", CRITERIA_WEIGHT * fit) for each, fit in zip(ranked, fits, strict=True)])


def with_reranker(ranked: Sequence[Ranked], logits: Sequence[float]) -> list[Ranked]:
    """Blends, since the cross-encoder alone recalls less than the first stage."""
    return best_first([each.plus("rerank", RERANK_WEIGHT * logit) for each, logit in zip(ranked, logits, strict=True)])
