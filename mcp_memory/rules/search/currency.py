"""Puts what holds today ahead of what it replaced: a successor for certain, and an announced change as a guess."""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from mcp_memory.rules.filters import Mask
from mcp_memory.rules.search import changes, dates, vantage
from mcp_memory.rules.search.corpus import Floats, Slots, best_slots, order_of, top
from mcp_memory.rules.search.signals import Scoring, total
from mcp_memory.rules.search.weights import CHANGE_WEIGHTS, ChangeClues, likelihood

_LONGEST_CHAIN = 64
_ANNOUNCEMENTS = 48
_OLDER_CHECKED = 5
_NEWER_FOR_EACH = 3
_MOST_PAIRS = 8
_RESTATEMENTS_CHECKED = 3
_LEAST_CLOSENESS = 0.22
_LEAST_LIKELIHOOD = 0.4
_MOST_BEHIND = 0.15
_LEAD = 0.01


class Successions(NamedTuple):
    older: Slots
    newer: Slots


class Links(NamedTuple):
    outdated_by: dict[int, int]
    stands_for: dict[int, int]
    """For a memory that rose through an older one's wording, that one."""


class Pair(NamedTuple):
    """Places in the shortlist."""

    older: int
    newer: int
    clues: ChangeClues


def successors(scoring: Scoring, slots: Slots) -> Successions:
    """The retired ones among the slots whose chain ends in a visible memory, each with that memory."""
    older = newer = slots[~scoring.visible[slots]]
    for _ in range(_LONGEST_CHAIN if len(older) else 0):
        newer, former = scoring.corpus.successors(newer), newer
        if np.array_equal(newer, former):
            break
    return Successions(older[scoring.visible[newer]], newer[scoring.visible[newer]])


def announcements(scoring: Scoring) -> Slots:
    """The facts with a word of change that match best, though they may match poorly: "We replaced it with SQLite"."""
    return top(
        scoring.matched, scoring.visible & scoring.corpus.flags("announces_change") & ~scoring.chat, _ANNOUNCEMENTS
    )


def lift(scoring: Scoring, slots: Slots, signals: dict[str, Floats], successions: Successions) -> Links:
    """Adds the signals `successor` and `change`, which raise a memory to the score of the one that it replaces."""
    links = Links({}, {})
    before = total(signals)
    scores = before.copy()

    def rise(place: int, to: int, lead: float) -> None:
        if scores[place] < scores[to] + lead:
            scores[place] = scores[to] + lead
            links.stands_for[int(slots[place])] = links.stands_for.get(int(slots[to]), int(slots[to]))

    if len(successions.older):
        for older, newer in zip(*(np.searchsorted(slots, each).tolist() for each in successions), strict=True):
            rise(newer, older, 0)
        signals["successor"], before = scores - before, scores.copy()
    changed = _likely(pairs(scoring, slots, scores))
    order = {place: order_of(scoring.corpus, slots[place]) for pair in changed for place in pair}
    latest: dict[int, int] = {}
    for older, newer in sorted(changed, key=lambda pair: order[pair[1]]):
        links.outdated_by[int(slots[older])] = int(slots[newer])
        if _is_about_an_earlier_time(scoring, slots[newer]):
            rise(older, newer, _LEAD)
        else:
            rise(newer, older, _LEAD)
            rise(newer, latest.get(older, older), _LEAD)
            latest[older] = newer
    for older, newer in _restatements(scoring, slots, scores):
        rise(newer, older, _LEAD)
    signals["change"] = scores - before
    return links


def pairs(scoring: Scoring, slots: Slots, scores: Floats) -> list[Pair]:
    """The best facts, each with the newer ones like it that have a word of change."""
    corpus, query = scoring.corpus, scoring.query
    is_fact = scoring.visible[slots] & ~scoring.chat[slots]
    newer = np.flatnonzero(is_fact & corpus.flags("announces_change")[slots])
    if not len(newer):
        return []
    best = np.array(best_slots(scores, is_fact, _OLDER_CHECKED), np.intp)
    vectors = corpus.first_vectors(slots)
    close = query.text_scale.closeness(np.vecdot(vectors[best, None], vectors[newer]))
    close *= _may_follow(scoring, slots[best, None], slots[newer])
    likeliest = np.argsort(-close, axis=1)[:, :_NEWER_FOR_EACH].tolist()
    chosen = [
        (int(best[row]), int(newer[at]), float(close[row, at]))
        for row, columns in enumerate(likeliest)
        for at in columns
        if close[row, at] >= _LEAST_CLOSENESS
    ]
    chosen = list(
        islice((each for each in chosen if _can_change(scoring, slots[each[1]], slots[each[0]])), _MOST_PAIRS)
    )
    if not chosen:
        return []
    changers = [each[1] for each in chosen]
    rivals = query.text_scale.closeness(np.vecdot(vectors[changers, None], vectors))
    rivals *= is_fact & _may_follow(scoring, slots, slots[changers, None])
    rarities = changes.Rarities(corpus, scoring.visible & ~scoring.chat)
    found = []
    for (old, new, closeness), closest in zip(chosen, rivals.max(axis=1).tolist(), strict=True):
        earlier, later = (changes.statement(corpus.text(slots[each])) for each in (old, new))
        overlap = rarities.overlap(earlier, later)
        trusted = query.legibility * closeness + (1 - query.legibility) * overlap
        found.append(Pair(old, new, ChangeClues(1, trusted, overlap, closest - closeness, later.is_faint)))
    return found


def _likely(found: Sequence[Pair]) -> list[tuple[int, int]]:
    """A memory can be changed twice, but a doubtful change does not displace a plain one."""
    likely = {(each.older, each.newer): likelihood(each.clues, CHANGE_WEIGHTS) for each in found}
    least = {older: _LEAST_LIKELIHOOD for older, _ in likely}
    for (older, _), each in likely.items():
        least[older] = max(least[older], each - _MOST_BEHIND)
    return [pair for pair, each in likely.items() if each >= least[pair[0]]]


def _may_follow(scoring: Scoring, older: Slots, newer: Slots) -> Mask:
    """Where the one is later, by the same speaker, and not of another workspace. The slots are broadcast."""
    corpus = scoring.corpus
    made, position = corpus.times("created_at"), corpus.times("position")
    workspace, speaker = corpus.codes("workspace"), corpus.codes("speaker")
    later = np.where(made[older] == made[newer], position[older] < position[newer], made[older] < made[newer])
    together = (workspace[older] == workspace[newer]) | (workspace[older] == 0) | (workspace[newer] == 0)
    allowed: Mask = later & together & (speaker[older] == speaker[newer])
    return allowed


def _can_change(scoring: Scoring, newer: int, older: int) -> bool:
    earlier, later = scoring.corpus.text(older), scoring.corpus.text(newer)
    if changes.stands_beside(changes.statement(earlier), changes.statement(later)):
        return False
    # A repository's change leaves the person's general rule as it was, unless it is a personal fact that strayed.
    workspace = scoring.corpus.codes("workspace")
    return workspace[newer] in (0, workspace[older]) or vantage.is_personal(earlier) or vantage.is_personal(later)


def _restatements(scoring: Scoring, slots: Slots, scores: Floats) -> Iterator[tuple[int, int]]:
    """Among the very best facts, those that a newer one repeats with another number, unless the query has the old."""
    if scoring.query.asks_the_past or scoring.query.periods:
        return
    corpus, workspace = scoring.corpus, scoring.corpus.codes("workspace")
    asked = {term for each in scoring.keywords for term in (each.word.term, *each.word.parts)}
    best = best_slots(scores, scoring.visible[slots] & ~scoring.chat[slots], _RESTATEMENTS_CHECKED)
    best.sort(key=lambda place: order_of(corpus, int(slots[place])))
    said = {place: changes.statement(corpus.text(slots[place])) for place in best}
    for older, newer in combinations(best, 2):
        is_asked_for = not asked.isdisjoint(said[older].numbers - said[newer].numbers)
        is_beside = workspace[slots[older]] == workspace[slots[newer]]
        if is_beside and not is_asked_for and changes.restates(said[older], said[newer]):
            yield older, newer


def _is_about_an_earlier_time(scoring: Scoring, change: int) -> bool:
    query = scoring.query
    if query.asks_the_past or not query.periods:
        return query.asks_the_past
    day = dates.local_days(scoring.corpus.times("created_at")[[change]], query.zone, query.today)[0]
    return all(period.last.toordinal() < day for period in query.periods)
