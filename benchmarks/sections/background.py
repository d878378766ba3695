"""Queued adds and searches while the language model takes requests and never answers."""

import socket

import anyio

from benchmarks.client import Session
from benchmarks.corpus import questions, statements, take
from benchmarks.plan import BenchmarkError, Plan, Table
from benchmarks.stores import USER, everyday_store, scratch
from benchmarks.systems import OURS
from benchmarks.timing import milliseconds, percentiles

WARM_UPS = 5
PATIENCE_SECONDS = 60


async def measure(plan: Plan) -> Table:
    samples = plan.sizes.samples
    asked = questions("background")
    texts = (f"Lately: {text}" for text in statements("background"))
    store = await everyday_store(OURS, plan.sizes.memories)
    # The kernel accepts connections to this socket, and nobody ever reads them.
    with socket.create_server(("127.0.0.1", 0)) as model, scratch(copy_of=store) as folder:
        async with OURS.serve(folder, **_extracting_with(model)) as memory:
            verbatim = [await milliseconds(memory.add(USER, text)) for text in take(texts, samples)]
            idle = await memory.time_searches(USER, take(asked, WARM_UPS + samples))
            first_event = await _queue(memory.session, next(texts))
            with anyio.fail_after(PATIENCE_SECONDS):
                await anyio.wait_readable(model)
            queued = [await milliseconds(_queue(memory.session, text)) for text in take(texts, samples)]
            hanging = await memory.time_searches(USER, take(asked, WARM_UPS + samples))
            await _require_running(memory.session, first_event)
    return {
        "verbatim": percentiles("add", verbatim) | percentiles("search", idle[WARM_UPS:]),
        "model_hangs": percentiles("add", queued) | percentiles("search", hanging[WARM_UPS:]),
    }


def _extracting_with(model: socket.socket) -> dict[str, str]:
    host, port = model.getsockname()
    return {
        "MCP_MEMORY_EXTRACTION": "on",
        "ANTHROPIC_API_KEY": "never-read",
        "ANTHROPIC_BASE_URL": f"http://{host}:{port}",
        "NO_PROXY": host,
        "no_proxy": host,
    }


async def _queue(session: Session, text: str) -> str:
    reply = await session.structured("add_memory", text=text, user_id=USER)
    return str(reply["event_id"])


async def _require_running(session: Session, event_id: str) -> None:
    status = (await session.structured("get_event_status", event_id=event_id))["status"]
    if status != "RUNNING":
        raise BenchmarkError(f"The model was meant to hang throughout, but its job is {status}")
