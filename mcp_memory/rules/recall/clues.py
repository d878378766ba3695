"""How likely a memory is to bear on a prompt. `python -m benchmarks.fitting_prompts` fits the weights."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np

from mcp_memory.records import Memory
from mcp_memory.rules.recall import blocks, wording
from mcp_memory.rules.recall.recallable import Recallable
from mcp_memory.rules.search import vantage, words
from mcp_memory.rules.search.corpus import Floats, rarity
from mcp_memory.rules.search.query import Query
from mcp_memory.rules.search.ranking import Ranked
from mcp_memory.rules.search.weights import likelihood

_STRETCHES_EMBEDDED = 2
_WORTH_READING = 0.15
_WORTH_EMBEDDING = 0.55
_NEARLY_ALL = 0.9
_USUAL_CLOSENESS = 0.15
_RIVALS = 4
# Closer ones bear on the prompt as well, and what was said five times must not hide itself.
_CLOSEST_RIVALS = 0.35
_MOST_SHARED = 3


class Clues(NamedTuple):
    always: float
    closeness: float
    lead: float
    """How much closer it is than its rivals."""
    prompt_words: float
    """The share of the prompt's telling words that it has, by rarity."""
    words_shared: float
    """Three at most. In a script without spaces, a pair of characters counts half."""
    lacks_a_code: float
    """The prompt has an identifier that it lacks."""
    is_asked: float
    is_ours: float
    """The prompt speaks of this project, or of an earlier conversation, and the memory is the project's."""
    is_mine: float
    """The prompt is about the user, and so is the memory."""
    is_textbook: float
    """The prompt asks what anybody could look up."""
    is_pointing: float
    """The prompt is about what the conversation has before it."""
    is_turn: float
    is_assistants: float


WEIGHTS = Clues(
    always=-4.2,
    closeness=4.3,
    lead=8.0,
    prompt_words=1.5,
    words_shared=0.6,
    lacks_a_code=-0.7,
    is_asked=0.4,
    is_ours=1.6,
    is_mine=1.0,
    is_textbook=-1.3,
    is_pointing=-0.7,
    is_turn=-1.6,
    is_assistants=-1.2,
)


class Candidate(NamedTuple):
    memory: Memory
    text: str
    """All of a short fact. Of anything else, the stretch that matches."""
    vector: Floats
    clues: Clues
    shared_words: tuple[str, ...]
    outdated_by: str | None

    def likelihood(self) -> float:
        return likelihood(self.clues, WEIGHTS)


class _Found(NamedTuple):
    ranked: Ranked
    vector: Floats
    """Of its closest passage."""
    closeness: float


class Prompt:
    """One prompt, against one corpus. `subject` is its text without the name of a workspace."""

    def __init__(self, corpus: Recallable, query: Query, subject: str, embed: Callable[[str], Floats]) -> None:
        self._corpus, self._query, self._embed = corpus, query, embed
        question = wording.question_within(subject)
        self._vectors = np.stack([query.embed(each) for each in (subject, question) if each])
        telling = [each for each in query.keywords(subject) if not query.is_light(each)]
        self._words = {wording.root(each.term): each for each in telling}
        self._weights = {root: rarity(corpus, len(corpus.postings(word.term)[0])) for root, word in self._words.items()}
        self._roots = wording.roots(subject)
        self._codes = {root for root, word in self._words.items() if _is_code(word)}
        self._asks = any(map(wording.asks, wording.sentences(query.text)))
        self._is_ours = wording.is_ours(query.text) or query.asks_the_assistant or wording.looks_back(query.text)
        self.is_mine = wording.is_mine(query.text)
        self._is_pointing = wording.points_at_the_screen(query.text)
        self._is_textbook = wording.is_textbook(query.text) and not self._is_ours

    def facts(self, ranked: Sequence[Ranked]) -> list[Candidate]:
        field = [self._found(each) for each in ranked]
        texts = [each.memory.memory if each.passage is None else self._stretch(each)[1] for each in ranked]
        return [self._candidate(each, text, each.vector, field) for each, text in zip(field, texts, strict=True)]

    def turns(self, ranked: Sequence[Ranked]) -> list[Candidate]:
        """A turn speaks of many things, so its best stretch is embedded and judged like a fact."""
        field = [self._found(each) for each in ranked]
        promising = []
        for each in field:
            share, text = self._stretch(each.ranked) if each.closeness >= _WORTH_READING else (0, "")
            if wording.asks_to_forget(text):  # An import can hold such a prompt.
                continue
            if text and each.closeness + share >= _WORTH_EMBEDDING:
                promising.append((each.closeness + share, text, each))
        found = []
        for _, text, each in sorted(promising, key=lambda each: -each[0])[:_STRETCHES_EMBEDDED]:
            is_whole = len(text) >= _NEARLY_ALL * len(each.ranked.memory.memory)
            found.append(self._candidate(each, text, each.vector if is_whole else self._embed(text), field))
        return found

    def _found(self, ranked: Ranked) -> _Found:
        vectors = self._corpus.vectors(int(self._corpus.with_ids([ranked.memory.id]).argmax()))
        vector = vectors[(vectors @ self._vectors.T).max(axis=1).argmax()]
        return _Found(ranked, vector, self._closeness(vector))

    def _candidate(self, found: _Found, text: str, vector: Floats, field: Sequence[_Found]) -> Candidate:
        ranked, memory, legibility = found.ranked, found.ranked.memory, self._query.legibility
        # A memory that replaces another is also needed where that one's wording matches.
        meaning = self._closeness(vector) + ranked.signals.get("successor", 0)
        own = wording.roots(text)
        shared = [root for root in self._words if root in own]
        prompt_words = _share(self._weights, own)
        # Where the model cannot read, shared words are all that there is to go by.
        closeness = legibility * meaning + (1 - legibility) * 0.8 * prompt_words
        others = sorted(each.closeness for each in field if each is not found)
        rivals = min(fmean(([_USUAL_CLOSENESS] * _RIVALS + others)[-_RIVALS:]), _CLOSEST_RIVALS)
        is_personal = memory.workspace is None or vantage.is_personal(text)
        clues = Clues(
            always=1,
            closeness=closeness,
            lead=closeness - legibility * rivals - (1 - legibility) * _CLOSEST_RIVALS,
            prompt_words=prompt_words,
            words_shared=min(sum(1 if words.is_spaced(each) else (len(each) - 1) / 2 for each in shared), _MOST_SHARED),
            lacks_a_code=bool(self._codes) and self._codes.isdisjoint(own),
            is_asked=self._asks,
            is_ours=self._is_ours and memory.workspace is not None,
            is_mine=self.is_mine and is_personal,
            is_textbook=self._is_textbook,
            is_pointing=self._is_pointing,
            is_turn=memory.is_transcript,
            is_assistants=memory.is_transcript and memory.role != "user",
        )
        spelled = tuple(self._words[root].spelling for root in shared)
        return Candidate(memory, blocks.excerpt(text), vector, clues, spelled, ranked.maybe_outdated_by)

    def _stretch(self, ranked: Ranked) -> tuple[float, str]:
        """The statement that holds most of the prompt's words, with a neighbour if there is room, and their share."""
        memory = ranked.memory
        passage = ranked.passage or memory.memory
        found = wording.prose_in(passage)
        # An earlier request may answer a question, and is no use to another request.
        wants_any = self._asks or not memory.is_transcript
        telling = [each for each in found if wording.states(each) or (wants_any and not wording.asks(each))]
        roots = [wording.roots(each) for each in telling]
        singles = list(zip(telling, roots, strict=True))
        pairs = [(f"{one} {other}", held | more) for (one, held), (other, more) in pairwise(singles)]
        # What only repeats the prompt tells nothing.
        news = [(text, held) for text, held in (*singles, *pairs) if held - self._roots]
        scored = ((_share(self._weights, held), text) for text, held in news if len(text) <= blocks.LINE_CHARACTERS)
        fallback = "" if memory.is_transcript else passage
        return max(scored, key=lambda each: each[0], default=(0.0, fallback))

    def _closeness(self, vector: Floats) -> float:
        return self._query.query_scale.closeness(float((self._vectors @ vector).max()))


def _is_code(word: words.Word) -> bool:
    """Such as E31 or reserve_slot. A bare number is more often an amount."""
    return words.is_spaced(word.term) and not word.spelling.isalpha() and not word.term[0].isdigit()


def _share(weights: Mapping[str, float], held: frozenset[str]) -> float:
    return sum(weight for root, weight in weights.items() if root in held) / (sum(weights.values()) or 1)
