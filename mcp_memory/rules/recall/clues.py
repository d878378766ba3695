"""How likely a memory is to bear on a prompt. `python -m benchmarks.fitting_prompts` fits the weights."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from mcp_memory.records import Memory
from mcp_memory.rules.recall import blocks, wording
from mcp_memory.rules.search import vantage, words
from mcp_memory.rules.search.corpus import Corpus, Floats, rarity
from mcp_memory.rules.search.query import Query
from mcp_memory.rules.search.ranking import Ranked
from mcp_memory.rules.search.weights import likelihood

_STRETCHES_EMBEDDED = 2
_WORTH_EMBEDDING = 0.45
_PASSAGES_READ = 3
_USUAL_CLOSENESS = 0.15
_RIVALS = 4
_MOST_SHARED = 3


class Clues(NamedTuple):
    always: float
    closeness: float
    lead: float
    """How much closer it is than its rivals."""
    prompt_words: float
    """The share of the prompt's telling words that it has, by rarity."""
    own_words: float
    """The share of its own that the prompt has."""
    words_shared: float
    shares_a_name: float
    """Both have one identifier, or one word with a capital."""
    lacks_a_code: float
    """The prompt has an identifier that it lacks."""
    prompt_length: float
    is_asked: float
    is_ours: float
    """The prompt speaks of this project, or of an earlier conversation, and the memory is the project's."""
    is_mine: float
    """The prompt is about the user, and so is the memory."""
    is_textbook: float
    """The prompt asks what anybody could look up."""
    is_turn: float
    is_assistants: float
    is_assistants_unasked: float
    """An assistant said it, and the prompt does not point back to anything."""


WEIGHTS = Clues(-5, 10, 0, 1, 1, 0, 0, -2, 0, 0, 0, 0, 0, -1, -1, -1)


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


class Prompt:
    """One prompt, against one corpus. `subject` is its text without the name of a workspace."""

    def __init__(self, corpus: Corpus, query: Query, subject: str, embed: Callable[[str], Floats]) -> None:
        self._corpus, self._query, self._embed = corpus, query, embed
        self._vector = query.embed(subject)
        telling = [each for each in query.keywords(subject) if query.is_telling(each)]
        self._words = {wording.root(each.term): each for each in telling}
        self._weights = self._rarities([each.term for each in telling])
        self._roots = wording.roots(subject)
        self._names = wording.names_in(subject)
        self._codes = {root for root, word in self._words.items() if word.parts and not word.spelling.isalpha()}
        self._asks = any(map(wording.asks, wording.sentences(query.text)))
        self._is_ours = wording.is_ours(query.text)
        self._looks_back = query.asks_the_assistant or wording.looks_back(query.text)
        self.is_mine = wording.is_mine(query.text)
        self._is_textbook = wording.is_textbook(query.text) and not (self._is_ours or self._looks_back)

    def facts(self, ranked: Sequence[Ranked]) -> list[Candidate]:
        texts = [self._stretch(each)[1] if len(each.vectors) > 1 else each.memory.memory for each in ranked]
        return [
            self._candidate(each, text, each.vectors[each.best_passage], ranked)
            for each, text in zip(ranked, texts, strict=True)
        ]

    def turns(self, ranked: Sequence[Ranked]) -> list[Candidate]:
        """A turn speaks of many things, so its best stretch is embedded and judged like a fact."""
        stretches = [(self._closeness(each.vectors[each.best_passage]), *self._stretch(each), each) for each in ranked]
        promising = [each for each in stretches if each[2] and each[0] + each[1] >= _WORTH_EMBEDDING]
        found = []
        for _, _, text, each in sorted(promising, key=lambda each: -each[0] - each[1])[:_STRETCHES_EMBEDDED]:
            is_whole = len(each.vectors) == 1 and len(text) >= 0.9 * len(each.memory.memory)
            found.append(self._candidate(each, text, each.vectors[0] if is_whole else self._embed(text), ranked))
        return found

    def _candidate(self, ranked: Ranked, text: str, vector: Floats, field: Sequence[Ranked]) -> Candidate:
        memory, legibility = ranked.memory, self._query.legibility
        own = self._rarities(wording.telling_terms(text))
        shared = [root for root in self._words if root in own]
        prompt_words = _share(self._weights, own)
        # Where the model cannot read, shared words are all that there is to go by.
        closeness = legibility * self._closeness(vector) + (1 - legibility) * 0.8 * prompt_words
        others = sorted(self._closeness(each.vectors[each.best_passage]) for each in field if each is not ranked)
        rivals = fmean(([_USUAL_CLOSENESS] * _RIVALS + others)[-_RIVALS:])
        is_assistants = memory.is_transcript and memory.role != "user"
        is_personal = memory.workspace is None or vantage.is_personal(text)
        clues = Clues(
            always=1,
            closeness=closeness,
            lead=legibility * (self._closeness(vector) - rivals),
            prompt_words=prompt_words,
            own_words=_share(own, self._roots),
            words_shared=min(len(shared), _MOST_SHARED),
            shares_a_name=not self._names.isdisjoint(own),
            lacks_a_code=bool(self._codes) and self._codes.isdisjoint(own),
            prompt_length=math.log(1 + len(self._words)),
            is_asked=self._asks,
            is_ours=(self._is_ours or self._looks_back) and memory.workspace is not None,
            is_mine=self.is_mine and is_personal,
            is_textbook=self._is_textbook,
            is_turn=memory.is_transcript,
            is_assistants=is_assistants,
            is_assistants_unasked=is_assistants and not (self._is_ours or self._looks_back),
        )
        spelled = tuple(self._words[root].spelling for root in shared)
        return Candidate(memory, blocks.excerpt(text), vector, clues, spelled, ranked.maybe_outdated_by)

    def _stretch(self, ranked: Ranked) -> tuple[float, str]:
        """The statement that holds most of the prompt's words, with a neighbour if there is room, and their share."""
        memory = ranked.memory
        passages = words.passages(memory.memory)
        first = max(0, ranked.best_passage - _PASSAGES_READ // 2)
        found = wording.sentences("".join(passages[first : first + _PASSAGES_READ]))
        is_prompt = memory.is_transcript and memory.role == "user"
        telling = [each for each in found if (wording.states(each) if is_prompt else not words.is_question(each))]
        roots = [wording.roots(each) for each in telling]
        singles = list(zip(telling, roots, strict=True))
        pairs = [(f"{one} {other}", held | more) for (one, held), (other, more) in pairwise(singles)]
        # What only repeats the prompt tells nothing.
        news = [(text, held) for text, held in (*singles, *pairs) if held - self._roots]
        scored = ((_share(self._weights, held), text) for text, held in news if len(text) <= blocks.LINE_CHARACTERS)
        fallback = "" if memory.is_transcript else passages[ranked.best_passage]
        return max(scored, key=lambda each: each[0], default=(0.0, fallback))

    def _closeness(self, vector: Floats) -> float:
        return self._query.query_scale.closeness(float(vector @ self._vector))

    def _rarities(self, terms: Sequence[str]) -> dict[str, float]:
        return {wording.root(term): rarity(self._corpus, len(self._corpus.postings(term)[0])) for term in terms}


def _share(weights: Mapping[str, float], held: Mapping[str, float] | frozenset[str]) -> float:
    return sum(weight for root, weight in weights.items() if root in held) / (sum(weights.values()) or 1)
