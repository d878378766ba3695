"""The relations of some memories, and those one hop beyond."""

from collections.abc import Callable, Iterable, Sequence

from mcp_memory.records import Relation
from mcp_memory.rules.ranking import Floats

MOST_HOPPED = 100


def neighbourhood(
    own: Sequence[Relation], others: Sequence[Relation], threshold: float, embed: Callable[[Sequence[str]], Floats]
) -> list[Relation]:
    """`own`, then those of `others` that touch one of its names or a name at least `threshold` alike."""
    reached = _names(own)
    unreached = sorted(_names(others) - reached)
    if reached and unreached and threshold < 1:
        closeness = (embed(unreached) @ embed(sorted(reached)).T).max(axis=1)
        reached |= {name for name, cosine in zip(unreached, closeness, strict=True) if cosine >= threshold}
    known = set(own)
    hopped = dict.fromkeys(each for each in others if each not in known and not reached.isdisjoint(_names([each])))
    return [*dict.fromkeys(own), *list(hopped)[:MOST_HOPPED]]


def _names(relations: Iterable[Relation]) -> set[str]:
    return {name.casefold().replace("_", " ") for each in relations for name in (each.source, each.target)}
