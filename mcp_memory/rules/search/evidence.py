"""Whether a result answers the query, as against merely being the best there is."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from mcp_memory.records import MatchStrength
from mcp_memory.rules.search import keywords, words
from mcp_memory.rules.search.query import Query
from mcp_memory.rules.search.signals import Scoring
from mcp_memory.rules.search.weights import ANSWER_WEIGHTS, AnswerClues, likelihood

STRONG = 0.4
"""The evidence from which a match is strong."""
_FAINT = 0.11
_RESULTS_WEIGHED = 3
_MOST_UNMATCHED = 12
_LONGEST_SHOWN = 80


def of(scoring: Scoring, slots: Sequence[int], stands_for: Mapping[int, int]) -> list[float]:
    """For each slot, from 0 to 1. A memory that replaces another has that one's evidence, if it is more."""
    sources = [stands_for.get(slot, slot) for slot in slots]
    both = list(dict.fromkeys([*slots, *sources]))
    found = {slot: likelihood(each, ANSWER_WEIGHTS) for slot, each in zip(both, clues(scoring, both), strict=True)}
    return [max(found[slot], found[source]) for slot, source in zip(slots, sources, strict=True)]


def clues(scoring: Scoring, slots: Sequence[int]) -> list[AnswerClues]:
    query, places = scoring.query, np.array(slots, np.intp)
    named = scoring.name_terms
    telling = [each for each in scoring.keywords if query.is_telling(each.word) and each.word.term not in named]
    weights = np.array([each.weight for each in telling], np.float32)
    weights /= weights.sum() or 1
    around = places[None]
    if scoring.chat[places].any():
        neighbours = scoring.corpus.neighbours[places].T
        around = np.vstack([places, np.where(scoring.visible[neighbours], neighbours, places)])
    credits = keywords.credits_at(telling, around, len(scoring.visible))
    # A word counts however long the memory is, and for a turn also where a neighbour has it.
    held = np.minimum(1, np.maximum(credits[:, 0], 0.5 * credits.max(axis=1)) / 0.7)
    is_code = np.array([not each.word.term.isalpha() and words.is_spaced(each.word.term) for each in telling], np.bool_)
    unknown = float(weights @ np.array([not each.is_held for each in telling], np.float32))
    share = weights @ held if telling else np.full(len(places), 0.5 if scoring.keywords else 0)
    # Where the model cannot read, shared words are all that there is to go by.
    closeness = query.legibility * scoring.closeness[places] + (1 - query.legibility) * 0.8 * share
    lacks = (held[is_code] < 0.7).any(axis=0)
    elsewhere = np.zeros_like(lacks) if scoring.elsewhere is None else scoring.elsewhere[places]
    columns = np.array([closeness, share, np.full_like(share, unknown), lacks, scoring.chat[places], elsewhere])
    return [AnswerClues(1, *each) for each in columns.T.tolist()]


def unmatched(query: Query, unknown: Collection[str] | None) -> tuple[str, ...]:
    """The telling words with one of these terms, as they were typed. None stands for every term."""
    found = (word for word in query.keywords(query.subject) if unknown is None or word.term in unknown)
    telling = [word.spelling for word in found if query.is_telling(word)]
    spaced = [each for each in telling if words.is_spaced(each)]
    # Without spaces, a word is taken to be a run of characters that are all unknown.
    lone = {each for each in telling if len(each) == 1 and each.isalpha() and not words.is_spaced(each)}
    runs = "".join(each if each in lone else " " for each in query.subject).split() if lone else []
    return tuple(each[:_LONGEST_SHOWN] for each in dict.fromkeys([*spaced, *runs]))[:_MOST_UNMATCHED]


def strength(evidences: Sequence[float], unmatched_words: Sequence[str]) -> MatchStrength:
    """A broad question may match faintly and still be answered, so "none" takes an unknown word."""
    best = max(evidences[:_RESULTS_WEIGHED], default=None)
    if best is None or (best < _FAINT and unmatched_words):
        return "none"
    return "strong" if best >= STRONG else "weak"
