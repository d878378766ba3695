"""Fits the weights in mcp_memory/rules/recall/clues.py, on the tuning sets alone.

The same facts are set in four kinds of store, so that no weight leans on a store's size or on how a fact got there.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from random import Random
from statistics import fmean
from typing import NamedTuple

import click
import numpy as np

from benchmarks import everyday
from benchmarks.fitting import NOW, Vectors, logistic
from benchmarks.plan import CACHE
from benchmarks.sections import prompts
from benchmarks.sections.prompts import Prompt
from mcp_memory.index.partition import Partition
from mcp_memory.records import Memory, Scope
from mcp_memory.rules.recall import bearing, keeping, wording
from mcp_memory.rules.recall.clues import Candidate, Clues
from mcp_memory.rules.search import words
from mcp_memory.rules.search.query import Query
from mcp_memory.store.lance.rows import Row

_SMALL_STORE = 6
_LONG_PROMPTS = 90
_LEFT_OUT = (prompts.CHAT_WORKSPACES[0], prompts.CHAT_WORKSPACES[-1])
_FRAMES = {
    "user": (
        "{}",
        "FYI: {}",
        "Before you start: {} Now have a look at the open file.",
        "{} Can you keep that in mind?",
    ),
    "assistant": (
        "{}",
        "I had a look. {} Let me know if you want anything changed.",
        "Done, and one thing to note. {}",
    ),
}


class Example(NamedTuple):
    store: str
    prompt: Prompt
    relevant: frozenset[str]
    """The answer, and what it corrects."""
    found: list[Candidate]


def examples(data: Path, embed: Vectors) -> Iterator[Example]:
    written = prompts.load("prompts_tune")
    for name in everyday.TUNING[:2]:
        facts, questions = everyday.load(name)
        places = sorted({each.workspace for each in facts if each.workspace})
        asked = [Prompt(each.query, each.workspace, each.answer) for each in questions if each.kind != "past"]
        if name == everyday.TUNING[0]:
            asked += written
        else:
            idle = (each for each in written if each.answer is None)
            asked += [replace(each, workspace=each.workspace and Random(each.prompt).choice(places)) for each in idle]
        asked += _long_prompts(data, asked)
        chats = _rows(list(_chats(data, places)), embed)
        saved, told = (_rows([make(each) for each in facts], embed) for make in (_saved, _told))
        stores = {
            "facts": Partition(saved),
            "facts and chats": Partition(chats + saved),
            "told": Partition(chats + told),
        }
        corrected = {each.id: each.corrects for each in facts}
        for each in asked:
            relevant = frozenset(filter(None, (each.answer, corrected.get(each.answer or ""))))
            random = Random(each.prompt)
            pool = random.choice((saved, told))
            few = {*random.sample(pool, _SMALL_STORE), *(row for row in pool if row.memory.id in relevant)}
            small = Partition(sorted(few, key=lambda row: row.position or 0))
            for store, partition in {**stores, "small": small}.items():
                yield Example(f"{name}, {store}", each, relevant, _candidates(partition, each, embed))


def _long_prompts(data: Path, asked: Sequence[Prompt]) -> list[Prompt]:
    """Prompts of the chats that are left out of the stores: alone, and with one that has an answer after them."""
    turns = (each for each in prompts.turns_in(data) if each.workspace in _LEFT_OUT and each.event.kind == "prompt")
    random = Random(len(asked))
    texts = random.sample([each.event.text for each in turns], _LONG_PROMPTS)
    others = random.choices([each for each in asked if each.answer], k=_LONG_PROMPTS)
    return [
        replace(other, prompt=f"{text}\n\n{other.prompt}") if at % 3 == 0 else Prompt(text, other.workspace, None)
        for at, (text, other) in enumerate(zip(texts, others, strict=True))
    ]


def _candidates(partition: Partition, prompt: Prompt, embed: Vectors) -> list[Candidate]:
    query = Query(wording.sought_by(prompt.prompt), NOW, embed, workspace=prompt.workspace or "global")
    everything, here = partition.everything(), partition.id_in("workspace", [prompt.workspace])
    return bearing.candidates(partition, everything, np.zeros_like(everything), here, query, embed)


def _saved(fact: everyday.Fact) -> Memory:
    return Memory(fact.id, fact.text, Scope("ines"), fact.made, fact.made, metadata={"workspace": fact.workspace})


def _told(fact: everyday.Fact) -> Memory:
    random, memory = Random(fact.text), _saved(fact)
    role = "assistant" if fact.workspace and not wording.is_mine(fact.text) and random.random() < 0.4 else "user"
    text, metadata = random.choice(_FRAMES[role]).format(fact.text), {**memory.metadata, "transcript": "captured"}
    return replace(memory, memory=text, scope=Scope("ines", run_id=fact.id), role=role, metadata=metadata)


def _chats(data: Path, places: Sequence[str]) -> Iterator[Memory]:
    dealt = dict(zip(prompts.CHAT_WORKSPACES, places * len(prompts.CHAT_WORKSPACES), strict=False))
    turns = (each for each in prompts.turns_in(data) if each.workspace not in _LEFT_OUT)
    for number, (workspace, event) in enumerate(islice(turns, prompts.TURNS)):
        metadata = {"workspace": dealt.get(workspace or ""), "transcript": "captured"}
        role, scope = "user" if event.kind == "prompt" else "assistant", Scope("ines", run_id=event.conversation)
        yield Memory(f"turn {number}", keeping.bounded(event.text)[0], scope, NOW, NOW, role=role, metadata=metadata)


def _rows(memories: Sequence[Memory], embed: Vectors) -> list[Row]:
    first = 0 if memories[0].id == "turn 0" else prompts.TURNS
    return [
        Row(each, np.stack([embed(text) for text in words.passages(each.memory)]), first + place)
        for place, each in enumerate(memories)
    ]


def _importance(example: Example, candidate: Candidate) -> float:
    if candidate.memory.id in example.relevant:
        # Whoever writes a prompt for a memory borrows its words more than a user does.
        return 2 if candidate.clues.words_shared <= 1 else 0.5
    return 0.25 if example.relevant else 1  # Only one memory is labelled, where others may bear on the prompt too.


def fitted(all_examples: Sequence[Example]) -> Clues:
    rows = [
        (each.clues, each.memory.id in example.relevant, _importance(example, each))
        for example in all_examples
        for each in example.found
    ]
    return Clues(*logistic(rows, 0.2))


def report(all_examples: Sequence[Example]) -> None:
    for store in dict.fromkeys(each.store for each in all_examples):
        pairs = [
            (
                each.prompt.answer,
                {item.memory.id for item in bearing.chosen(each.found, lambda _: False, [], 1, lambda _: 0)[0]},
            )
            for each in all_examples
            if each.store == store
        ]
        silent = fmean(not given for answer, given in pairs if not answer)
        click.echo(
            f"{store:36} silent {silent:.3f}  right {fmean(answer in given for answer, given in pairs if answer):.3f}"
        )


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path) -> None:
    embed = Vectors(CACHE / "fitting-vectors.pickle")
    found = list(examples(data, embed))
    embed.save()
    click.echo("With the weights in the source:")
    report(found)
    click.echo(f"WEIGHTS = {fitted(found)}")


if __name__ == "__main__":
    main()
