"""Tells the kind of task from a message, by its likeness to example messages and by telling words."""

import re
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from mcp_memory.rules.context_examples import CUES, MESSAGES, NO_TASK

DEFAULT_CONTEXTS: Mapping[str, str] = {
    "analysis": "Analysing data, figures or causes",
    "drafting": "Writing an email, a document or another text",
    "research": "Finding information, sources or options",
    "planning": "Making a plan, a schedule or a list of priorities",
    "review": "Checking existing work and giving feedback",
    "onboarding": "Getting started with a new team, project or tool",
}


def examples(custom: Mapping[str, str]) -> tuple[tuple[str | None, str], ...]:
    """The (context, text) pairs to embed; the context None marks messages that give no sign of any task."""
    pairs: list[tuple[str | None, str]] = [(None, text) for text in NO_TASK]
    pairs += [(name, text) for name, texts in MESSAGES.items() if name not in custom for text in texts]
    pairs += [(name, f"{name}: {description}") for name, description in custom.items()]
    return tuple(pairs)


def detect(
    labels: Sequence[str | None], similarities: NDArray[np.float32], previous: str | None, message: str
) -> str | None:
    """The context of `message`, given its cosines to `examples`; `previous` if it gives no sign of a switch."""
    grouped: dict[str | None, list[float]] = {}
    for label, similarity in zip(labels, similarities.tolist(), strict=True):
        grouped.setdefault(label, []).append(similarity)
    scores = {label: sum(sorted(values)[-3:]) / min(3, len(values)) for label, values in grouped.items()}
    for name, (strong, weak) in _cues().items():
        scores[name] += 0.15 * bool(strong.search(message.lower())) + 0.05 * bool(weak.search(message.lower()))
    return max(scores, key=scores.__getitem__) or previous


@cache
def _cues() -> dict[str, list[re.Pattern[str]]]:
    return {name: [re.compile(rf"\b(?:{words})\b") for words in cues] for name, cues in CUES.items()}
