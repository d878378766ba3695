"""What a prompt's hook gives, among an engineer's facts and 5,000 captured turns of public chats."""

import gzip
import json
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import anyio

from benchmarks import everyday
from benchmarks.plan import BenchmarkError, Figures, Plan, Table
from benchmarks.stores import STORES, scratch
from mcp_memory import AsyncMemory, Settings
from mcp_memory.rules.recall.blocks import tokens
from mcp_memory.rules.recall.events import HookEvent

TURNS = 5_000
_AT_ONCE = 128
_NOW = datetime(2026, 3, 1, tzinfo=UTC)
CHAT_WORKSPACES = [f"chat-{number}" for number in range(10)]


@dataclass(frozen=True)
class Prompt:
    prompt: str
    workspace: str | None
    answer: str | None


class _Turn(NamedTuple):
    workspace: str | None
    event: HookEvent


async def measure(plan: Plan) -> Table:
    if plan.data is None:
        raise BenchmarkError("Prompts need --data")
    chats = await captured_chats(plan.data, min(TURNS, 3 * plan.sizes.memories))
    table = {}
    for case, suffix in {"held out": "check", "tuned on": "tune"}.items():
        async with among(chats, everyday.load(f"everyday_{suffix}")[0]) as (memory, ids):
            table[case] = await figures(memory, ids, load(f"prompts_{suffix}"))
    return table


def load(name: str) -> list[Prompt]:
    lines = map(json.loads, (everyday.DATA / f"{name}.jsonl").read_bytes().splitlines())
    return [Prompt(each["prompt"], each["workspace"], each["answer"]) for each in lines]


async def figures(memory: AsyncMemory, ids: dict[str, str], prompts: Sequence[Prompt]) -> Figures:
    """Each prompt opens a conversation of its own, so nothing is held back as already given."""
    blocks = [
        await within(memory, each.workspace).on_hook(HookEvent("prompt", "codex", f"asked-{number}", text=each.prompt))
        for number, each in enumerate(prompts)
    ]
    pairs = list(zip(prompts, blocks, strict=True))
    return {
        "silent": fmean(not block for each, block in pairs if each.answer is None),
        "right_memory": fmean(ids[each.answer][:8] in block for each, block in pairs if each.answer),
        "mean_tokens": fmean(map(tokens, blocks)),
        "memories_in_a_block": fmean([block.count("\n- [") for block in blocks if block] or [0]),
    }


def within(memory: AsyncMemory, workspace: str | None) -> AsyncMemory:
    return memory.for_connection(memory.settings.model_copy(update={"workspace": workspace}))


@asynccontextmanager
async def among(
    chats: Path | None, facts: Sequence[everyday.Fact]
) -> AsyncIterator[tuple[AsyncMemory, dict[str, str]]]:
    """A store with the facts, and their ids in it. The chats about projects are dealt out to the facts' workspaces."""
    with scratch(chats) as folder:
        memory = AsyncMemory(Settings(dir=folder), clock=lambda: _NOW)
        held = [each.name for each in await memory.list_workspaces()]
        for old, new in zip(held, cycle(sorted({each.workspace or "global" for each in facts}))):
            await memory.rename_workspace(old, new)
        ids = {}
        for fact in facts:
            added = await memory.add(fact.text, timestamp=fact.made, workspace=fact.workspace or "global")
            ids[fact.id] = added.results[0].id
        yield memory, ids


async def captured_chats(data: Path, turns: int) -> Path:
    """A store of turns that came through the hook. It is kept, since embedding them takes minutes."""
    kept = STORES / f"ours-{turns}-captured-turns"
    if not kept.exists():
        with scratch() as parent:
            waiting = turns_in(data)
            async with AsyncMemory(Settings(dir=parent / "store"), clock=lambda: _NOW) as memory:
                while (missing := turns - (await memory.stats(scope_match="broad")).transcripts) > 0:
                    # A long message makes two turns.
                    if not (batch := list(islice(waiting, min((missing + 1) // 2, _AT_ONCE)))):
                        raise BenchmarkError(f"{data} has fewer than {turns:,} turns")
                    async with anyio.create_task_group() as tasks:
                        for workspace, event in batch:
                            tasks.start_soon(within(memory, workspace).on_hook, event)
                    while any((parent / "store").glob("inbox/*")):
                        await anyio.sleep(0.1)
            STORES.mkdir(exist_ok=True)
            (parent / "store").rename(kept)
    return kept


def turns_in(data: Path) -> Iterator[_Turn]:
    """BEAM's chats with an assistant, each in a workspace, and then LoCoMo's between two friends, outside any."""
    beam = gzip.decompress((data / "beam.jsonl.gz").read_bytes()).splitlines()
    locomo = (data / "locomo.jsonl").read_bytes().splitlines()
    for workspace, line in [*zip(cycle(CHAT_WORKSPACES), beam), *((None, each) for each in locomo)]:
        chat = json.loads(line)
        user = chat["runs"][0]["messages"][0].get("name")
        for run in chat["runs"]:
            for number, message in enumerate(run["messages"]):
                is_prompt = message.get("role", "user") == "user" and message.get("name") == user
                conversation, text = f"{chat['user']}-{run['run']}", message["content"]
                at = _NOW.timestamp() - 86_400 + number
                event = HookEvent(
                    "prompt" if is_prompt else "answer", "codex", conversation, str(number), text, "", True, at, False
                )
                yield _Turn(workspace, event)
