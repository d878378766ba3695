"""Tells the kind of task from a message, by its likeness to example messages and by telling words."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from mcp_memory.rules.preferences.context_examples import HINTS, MESSAGES, NO_TASK, OPENERS, SIGNS, WORKS

DEFAULT_CONTEXTS: Mapping[str, str] = {
    "analysis": "Analysing data, figures or causes",
    "drafting": "Writing an email, a document or another text",
    "research": "Finding information, sources or options",
    "planning": "Making a plan, a schedule or a list of priorities",
    "review": "Checking existing work and giving feedback",
    "onboarding": "Getting started with a new team, project or tool",
}


# Scores are on the scale of cosines. The weights were set on model-labelled messages, for all-MiniLM-L6-v2.
_NEAREST = 8
_OPENER_WEIGHT = 0.14
_SIGN_WEIGHT = 0.14
_HINT_WEIGHT = 0.03
_WORK_WEIGHT = 0.06
_IMPERSONAL_QUESTION_WEIGHT = 0.06
_FOLLOW_UP_WEIGHT = 0.12
_CUSTOM_SCALE = 1.3
_CUSTOM_BASELINE = 0.05
_CUSTOM_NAME_WEIGHT = 0.14
_LEAST_SIGN = 0.15
_AMENDMENT_MARGIN = 0.3

_CUSTOM_CLAUSES = 4
_FOLLOW_UP_WORDS = 7
# A request stands at the start or the end of a long message; what lies between is pasted material.
_EDGE_CHARACTERS = 160

_WORD = re.compile(r"\w+|%")
_CLAUSE_BREAK = re.compile(r"[,;.:]\s")
_COURTESY = re.compile(
    r"(?:(?:ok|okay|now|so|and|then|also|next|hi|hey|great|thanks|please|pls|just|quickly|lets|help|me|us|to"
    r"|(?:can|could|would|will) (?:you|u)|i (?:need|want)(?: you)?) )*+(\w*)"
)
_AMENDMENT = re.compile(
    r"(?:(?:ok|okay|and|also|but|please|just|(?:can|could) you) )*+"
    r"(?:add|mention|say|include|exclude|drop|remove|leave|ignore|skip|keep|change|swap|sorry|(?:what|how) about)\b"
)
_QUESTION = re.compile(r"(?:whats?|which|whos?|why|how|when|where|is|are|does|do|did|has|have)\b")
_NUMBERS = frozenset({"two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "twelve"})
_DATES = frozenset(
    _WORD.findall(
        "monday tuesday wednesday thursday friday saturday sunday spring summer autumn winter q1 q2 q3 q4 "
        "january february march april june july august september october november december"
    )
)
_EXISTING = frozenset({"my", "this", "these", "attached", "following"})
_PERSONAL = frozenset({"i", "im", "ive", "my", "we", "our", "us", "you", "your", "this", "these", "here"})
_BACK_REFERENCES = frozenset({"it", "that", "those", "them", "one", "instead", "again", "more", "less", "same", "too"})


def examples(custom: Mapping[str, str]) -> tuple[tuple[str | None, str], ...]:
    """The (context, text) pairs to embed; the context None marks messages that give no sign of any task.

    `custom` maps the user's own contexts to their descriptions. Describing a default anew replaces its examples.
    """
    texts: dict[str | None, tuple[str, ...]] = {None: NO_TASK}
    texts.update(MESSAGES.items())
    for name, description in custom.items():
        if name not in MESSAGES or description not in ("", DEFAULT_CONTEXTS[name]):
            texts[name] = _describe(name, description)
    return tuple((name, text) for name, group in texts.items() for text in group)


def detect(
    labels: Sequence[str | None], similarities: NDArray[np.float32], previous: str | None, message: str
) -> str | None:
    """The context of `message`, or `previous` if it gives no sign of a switch.

    `labels` are those of `examples`, and `similarities` the message's cosines to their texts. The message itself is
    needed too, because an embedding tells its subject better than what is asked: "check my plan" lies near planning.
    """
    words = _words(_edges(message))
    cues = _cue_scores(words)
    scores: dict[str | None, float] = {}
    for label, rows in _rows_by_label(tuple(labels)).items():
        nearest = sorted(similarities[rows].tolist())[-_NEAREST:]
        if _has_example_messages(label, len(rows)):
            # Several neighbours, so that one example on the same subject does not decide.
            scores[label] = sum(nearest) / len(nearest) + cues[label]
        else:
            # A context known only by its description has no cues to gain from, so its likeness counts for more.
            named = _is_named(label, words)
            scores[label] = _CUSTOM_SCALE * (nearest[-1] - _CUSTOM_BASELINE) + _CUSTOM_NAME_WEIGHT * named
    best = max(scores, key=scores.__getitem__)
    least = _LEAST_SIGN
    if previous is not None and previous in scores and _AMENDMENT.match(" ".join(words)):
        # An amendment can name any subject: "add a line about the deadline" is still drafting.
        least = max(least, scores[previous] + _AMENDMENT_MARGIN)
    return previous if best is None or scores[best] < least else best


def _has_example_messages(label: str | None, text_count: int) -> bool:
    # A redefined default keeps its name but has only the few texts of its description.
    return label is None or text_count == len(MESSAGES.get(label, ()))


def _is_named(label: str | None, words: list[str]) -> bool:
    name = _words(label or "")
    return bool(name) and all(word in words for word in name)


def _describe(name: str, description: str) -> tuple[str, ...]:
    """A message is about one of the things that a description lists, so each stands alone too."""
    title = " ".join(name.replace("_", " ").replace("-", " ").split())
    clauses = [clause.strip() for clause in _CLAUSE_BREAK.split(description) if clause.strip()]
    whole = f"{title}: {description}" if clauses else title
    return (whole, *(f"{title}: {clause}" for clause in clauses[:_CUSTOM_CLAUSES] if len(clauses) > 1))


def _edges(message: str) -> str:
    if len(message) <= 2 * _EDGE_CHARACTERS:
        return message
    return f"{message[:_EDGE_CHARACTERS]} {message[-_EDGE_CHARACTERS:]}"


def _words(text: str) -> list[str]:
    # Without apostrophes, "I'm" and a hasty "im" are one word.
    words: list[str] = _WORD.findall(text.lower().replace("'", "").replace("’", "").replace("_", " "))
    return ["0" if word in _NUMBERS or word[0].isdigit() else "date" if word in _DATES else word for word in words]


def _cue_scores(words: list[str]) -> defaultdict[str | None, float]:
    scores: defaultdict[str | None, float] = defaultdict(float)
    weights = _phrase_weights()
    phrases = set(words)
    longer = words
    for start in range(1, 4):
        longer = [f"{phrase} {word}" for phrase, word in zip(longer, words[start:], strict=False)]
        phrases.update(longer)
    sentence = " ".join(words)
    if opening := _COURTESY.match(sentence):
        phrases.add(f"^{opening[1]}")
    for phrase in sorted(phrases & weights.keys()):
        for context, weight in weights[phrase]:
            scores[context] += weight
    for context in _works_named(words):
        scores[context] += _WORK_WEIGHT
    refers_back = not _BACK_REFERENCES.isdisjoint(words)
    if len(words) <= _FOLLOW_UP_WORDS and refers_back:
        scores[None] += _FOLLOW_UP_WEIGHT
    elif len(words) > 4 and _QUESTION.match(sentence) and _PERSONAL.isdisjoint(words):
        # A question about the world can be on any subject, so no example need be near it.
        scores["research"] += _IMPERSONAL_QUESTION_WEIGHT
    return scores


def _works_named(words: list[str]) -> set[str]:
    """The contexts that would produce the works named, or review for a work that exists already."""
    makers = _makers()
    return {
        makers[word] if _EXISTING.isdisjoint(words[max(0, place - 2) : place]) else "review"
        for place, word in enumerate(words)
        if word in makers
    }


@cache
def _makers() -> Mapping[str, str]:
    return {work: context for context, works in WORKS.items() for work in works.split(", ")}


@cache
def _phrase_weights() -> Mapping[str, list[tuple[str, float]]]:
    """Each phrase with the contexts it speaks for; "^" marks one that counts only as a request's first word."""
    weights: dict[str, list[tuple[str, float]]] = {}
    for table, mark, weight in ((OPENERS, "^", _OPENER_WEIGHT), (SIGNS, "", _SIGN_WEIGHT), (HINTS, "", _HINT_WEIGHT)):
        for context, phrases in table.items():
            for phrase in phrases.split(", "):
                weights.setdefault(mark + " ".join(_words(phrase)), []).append((context, weight))
    return weights


@lru_cache(maxsize=8)
def _rows_by_label(labels: tuple[str | None, ...]) -> Mapping[str | None, NDArray[np.intp]]:
    return {label: np.flatnonzero([other == label for other in labels]) for label in dict.fromkeys(labels)}
