"""get_preferences, detecting its context from the query, against a search of the same store."""

from itertools import product

from benchmarks.client import Session
from benchmarks.corpus import questions
from benchmarks.plan import BenchmarkError, Plan, Table
from benchmarks.stores import USER, everyday_store, scratch
from benchmarks.systems import OURS
from benchmarks.timing import milliseconds, percentiles

CONTEXTS = ("global", "analysis", "drafting", "research", "planning", "review")
PREFERENCES = {
    "layout": ("output_format", "Put comparisons in a table"),
    "length": ("communication_style", "Keep answers to a few sentences"),
    "tone": ("communication_style", "Be direct and skip the pleasantries"),
    "units": ("output_format", "Give measurements in metric units"),
    "expertise.sql": ("expertise_level", "Assume that I know SQL well"),
}


async def measure(plan: Plan) -> Table:
    asked = questions("preferences")
    lookups, searches = [], []
    with scratch(copy_of=await everyday_store(OURS, plan.sizes.memories)) as folder:
        async with OURS.serve(folder) as memory:
            await _state_preferences(memory.session)
            for _ in range(1 + plan.sizes.samples):  # the first pair is a warm-up
                lookups.append(await milliseconds(_look_up(memory.session, next(asked))))
                searches.append(await milliseconds(memory.find(USER, next(asked))))
    return {OURS.name: percentiles("get_preferences", lookups[1:]) | percentiles("search", searches[1:])}


async def _state_preferences(session: Session) -> None:
    for context, (key, (kind, text)) in product(CONTEXTS, PREFERENCES.items()):
        await session.call(
            "remember_preference",
            text=f"{text} ({context})",
            user_id=USER,
            preference_type=kind,
            context_tag=context,
            key=key,
        )


async def _look_up(session: Session, query: str) -> None:
    reply = await session.structured("get_preferences", user_id=USER, query=query)
    if not reply["preferences"]:
        raise BenchmarkError(f"No preferences came back for {query!r}")
