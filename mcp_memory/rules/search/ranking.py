"""The ranker: one formula for turns of a conversation and for standalone facts. docs/search.md explains it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache, partial, reduce
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mcp_memory.records import Hit, Memory
from mcp_memory.rules.filters import Columns, Mask
from mcp_memory.rules.search import dates, speakers, words

Floats: TypeAlias = NDArray[np.float32]
Slots: TypeAlias = NDArray[np.intp]

KEYWORD_WEIGHT = 0.6
KEYWORD_NEARBY = 0.7
NEIGHBOUR_WEIGHTS = np.array([0.25, 0.35, 0.25, 0.1], np.float32)
"""For the second turn before, the turn before, the turn after and the second turn after."""
CHAT_DISCOUNT = 0.3
QUESTION_PENALTY = 0.06
SPEAKER_WEIGHT = 0.15
DATE_WEIGHT = 0.15
DATE_GAIN = 0.35
DATE_FADE_DAYS = 7
WHEN_GAIN = 0.25
RELATED_WEIGHT = 0.8
RELATED_LEADERS = 5
RELATED_DEPTH = 100
RERANK_WEIGHT = 0.03
RERANK_DEPTH = 30
CRITERIA_WEIGHT = 0.5
CRITERIA_DEPTH = 50
FEEDBACK_LIFT: Mapping[str | None, float] = {"POSITIVE": 0.03, "NEGATIVE": -0.2}
_MOST_PERIODS = 4
_USES_READ = 50


class Corpus(Columns, Protocol):
    """One user's memories, as the ranker reads them. Arrays have one element for each slot."""

    def __len__(self) -> int: ...
    def cosines(self, vector: Floats) -> Floats: ...
    def vectors(self, slot: int) -> Floats: ...
    def first_vectors(self, slots: Slots) -> Floats: ...
    def postings(self, term: str) -> tuple[Slots, Floats]: ...
    def floats(self, name: str) -> Floats: ...
    def flags(self, name: str) -> Mask: ...
    def said_by(self, speaker: str) -> Mask: ...
    @property
    def speakers(self) -> Iterable[str]: ...
    @property
    def neighbours(self) -> Slots:
        """Four for each slot, in the order of NEIGHBOUR_WEIGHTS. For one that is missing, the slot itself."""

    @property
    def mean_length(self) -> float: ...


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    now: datetime
    embed: Callable[[str], Floats]
    use_keywords: bool = True
    legibility: float = 1.0
    """The share of the text that the embedding model can read. For the rest, keywords take over its weight."""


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
    named = speakers.named_in(query.text, corpus.speakers, cache(partial(_is_used_as_a_word, corpus, visible)))
    about = about_speakers(corpus, visible, named)
    text = named.rest if about.any() else query.text
    signals = {"semantic": corpus.cosines(query.embed(text))}
    if query.use_keywords:
        signals["semantic"] *= query.legibility
        weight = KEYWORD_WEIGHT + 1 - query.legibility
        signals["keywords"] = weight * keyword_match(corpus, visible, words.terms(text))
    if corpus.flags("is_turn").any():
        signals["neighbours"] = neighbour_lift(corpus, visible, _total(signals))
        signals["chat"] = chat_discount(corpus, _total(signals))
    relevance: Floats = np.maximum(_total(signals), 0)
    signals["question"] = -QUESTION_PENALTY * corpus.flags("is_question").astype(np.float32)
    signals["speaker"] = SPEAKER_WEIGHT * about.astype(np.float32)
    if periods := dates.periods(text, query.now.date())[:_MOST_PERIODS]:
        signals["date"] = date_match(corpus, periods, query.now.date()) * (DATE_WEIGHT + DATE_GAIN * relevance)
    elif dates.asks_when(text):
        signals["date"] = WHEN_GAIN * relevance * corpus.flags("names_a_day").astype(np.float32)
    signals["related"] = related_facts(corpus, visible, _total(signals), signals["semantic"])
    signals["feedback"] = corpus.floats("lift")
    best = best_slots(_total(signals), visible, depth)
    amounts = zip(*(each[best].tolist() for each in signals.values()), strict=True)
    return [
        Ranked(corpus.memory(slot), dict(zip(signals, each, strict=True)), corpus.vectors(slot))
        for slot, each in zip(best, amounts, strict=True)
    ]


def keyword_match(corpus: Corpus, visible: Mask, terms: Sequence[str]) -> Floats:
    """BM25 as a share of what the query could score. Terms that no memory has count too, so one stray hit is small.

    A turn has part of the credit for a term that a neighbour holds, since a reply seldom repeats its subject.
    """
    matched, best = np.zeros((2, len(visible)), np.float32)
    lengths, lenders = corpus.floats("length"), visible & corpus.flags("is_turn")
    possible = 0.0
    for term in dict.fromkeys(terms):
        slots, counts = corpus.postings(term)
        idf = math.log(1 + (len(corpus) - len(slots) + 0.5) / (len(slots) + 0.5))
        possible += idf
        if len(slots):
            hits = (2.2 * idf) * counts / (counts + 1.2 * 0.6 + (1.2 * 0.4 / corpus.mean_length) * lengths[slots])
            lends = lenders[slots]
            reached = np.concatenate([slots, corpus.neighbours.take(slots[lends], axis=0).ravel()])
            np.maximum.at(best, reached, np.concatenate([hits, (KEYWORD_NEARBY * hits[lends]).repeat(4)]))
            matched[reached] += best[reached]
            best[reached] = 0
    share: Floats = matched / np.float32(possible or 1)
    return share


def neighbour_lift(corpus: Corpus, visible: Mask, own: Floats) -> Floats:
    """Moves a turn part of the way up to each visible neighbour that matches better."""
    gaps = np.where(visible, own, -np.inf).take(corpus.neighbours)
    gaps -= own[:, None]
    lift: Floats = np.maximum(gaps, 0, out=gaps) @ NEIGHBOUR_WEIGHTS
    return lift


def chat_discount(corpus: Corpus, relevance: Floats) -> Floats:
    """Chat touches every subject in passing, and by its bulk would bury the facts that were stored on purpose."""
    discount: Floats = -CHAT_DISCOUNT * relevance * corpus.flags("is_turn")
    return discount


def about_speakers(corpus: Corpus, visible: Mask, named: speakers.Named) -> Mask:
    """What the named speakers said, and what mentions them without being said to them."""
    about = np.zeros_like(visible)
    for speaker in named.speakers:
        about |= corpus.said_by(speaker)
    about &= visible
    mentions = [corpus.postings(term)[0] for term in named.terms] if about.any() else []
    for slots in [each[~about[corpus.neighbours[each]].any(axis=1)] for each in mentions]:
        about[slots] = True
    return about


def date_match(corpus: Corpus, periods: Sequence[dates.Period], today: date) -> Floats:
    """1 for a memory that was made in one of the periods or speaks of a day in it, fading with the days between."""
    made = corpus.floats("day")
    dated = np.flatnonzero(corpus.flags("names_a_day"))
    apart = np.full_like(made, 50 * DATE_FADE_DAYS)
    for period in periods:
        if period.any_year or period.first <= today:
            apart = np.minimum(apart, dates.days_apart(period, made, made))
        if len(dated):
            first, last = corpus.floats("first_day_named")[dated], corpus.floats("last_day_named")[dated]
            # "Last year" says little about a day in it.
            vagueness = np.maximum(last - first - (period.last - period.first).days, 0) / 7
            apart[dated] = np.minimum(apart[dated], dates.days_apart(period, first, last) + vagueness)
    closeness: Floats = np.exp(apart / -DATE_FADE_DAYS)
    return closeness


def related_facts(corpus: Corpus, visible: Mask, scores: Floats, semantic: Floats) -> Floats:
    """A second hop: moves a fact up towards one of the best facts, never past it, as far as the two are alike.

    It makes up only for a gap in meaning, or look-alikes would share in a match on a code, a name or a date.
    """
    lift = np.zeros_like(scores)
    facts = np.array(best_slots(scores, visible & ~corpus.flags("is_turn"), RELATED_DEPTH), np.intp)
    if len(facts):
        leaders, vectors = facts[:RELATED_LEADERS, None], corpus.first_vectors(facts)
        alike = np.vecdot(vectors[:RELATED_LEADERS, None], vectors)
        gaps = np.minimum(scores[leaders] - scores[facts], semantic[leaders] - semantic[facts])
        lift[facts] = RELATED_WEIGHT * (alike * np.maximum(gaps, 0)).max(axis=0, initial=0)
    return lift


def _is_used_as_a_word(corpus: Corpus, visible: Mask, name: str) -> bool:
    """Whether a memory has the name without its capital."""
    holders = (slots[visible[slots]][:_USES_READ] for slots, _ in map(corpus.postings, words.terms(name)[:1]))
    return any(name.capitalize() not in corpus.memory(slot).memory for slots in holders for slot in slots.tolist())


def _total(signals: Mapping[str, Floats]) -> Floats:
    return reduce(np.add, signals.values())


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
    shares = np.array(weights, np.float32) / (sum(map(abs, weights)) or 1)
    fits = (float((each.vectors @ criteria.T).max(axis=0) @ shares) for each in ranked)
    return best_first([each.plus("criteria", CRITERIA_WEIGHT * fit) for each, fit in zip(ranked, fits, strict=True)])


def with_reranker(ranked: Sequence[Ranked], logits: Sequence[float]) -> list[Ranked]:
    """Blends, since the cross-encoder alone recalls less than the first stage."""
    return best_first([each.plus("rerank", RERANK_WEIGHT * logit) for each, logit in zip(ranked, logits, strict=True)])
