"""Many HTTP clients against one, each making nine searches to one add, all for the same user."""

import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from time import perf_counter

import anyio
import psutil
from mcp.shared.exceptions import MCPError

from benchmarks.client import Session, connect, server_log
from benchmarks.corpus import questions, statements
from benchmarks.plan import BenchmarkError, Figures, Plan, Sizes, Table
from benchmarks.stores import USER, everyday_store, scratch
from benchmarks.systems import OURS, Memory
from benchmarks.timing import percentiles

HOST = "127.0.0.1"
CALLS_PER_ADD = 10


@dataclass
class Traffic:
    queries: Iterator[str] = field(default_factory=lambda: questions("load"))
    texts: Iterator[str] = field(default_factory=lambda: (f"Lately: {text}" for text in statements("load")))
    times: list[float] = field(default_factory=list)
    acknowledged: set[str] = field(default_factory=set)
    errors: int = 0

    async def drive(self, memory: Memory, first_turn: int, deadline: float) -> None:
        turns = count(first_turn)
        while (started := perf_counter()) < deadline:
            try:
                if next(turns) % CALLS_PER_ADD:
                    await memory.find(USER, next(self.queries))
                else:
                    self.acknowledged.add(await memory.add(USER, next(self.texts)))
            except (BenchmarkError, MCPError) as error:
                self.errors += 1
                print(f"load: {error}", file=sys.stderr)
            else:
                self.times.append((perf_counter() - started) * 1000)


async def measure(plan: Plan) -> Table:
    return {"one_client": await _load(1, plan.sizes), "many_clients": await _load(plan.sizes.clients, plan.sizes)}


async def _load(clients: int, sizes: Sizes) -> Figures:
    traffic = Traffic()
    with scratch(copy_of=await everyday_store(OURS, sizes.memories)) as folder:
        async with _http_clients(folder, clients) as memories:
            await memories[0].find(USER, next(traffic.queries))
            started = perf_counter()
            async with anyio.create_task_group() as group:
                for number, memory in enumerate(memories):
                    group.start_soon(traffic.drive, memory, number, started + sizes.load_seconds)
            seconds = perf_counter() - started
        lost = traffic.acknowledged - await _stored_ids(folder)
    return {
        "calls_per_second": len(traffic.times) / seconds,
        **percentiles("call", traffic.times),
        "adds": len(traffic.acknowledged),
        "errors": traffic.errors,
        "lost": len(lost),
    }


@asynccontextmanager
async def _http_clients(folder: Path, clients: int) -> AsyncIterator[list[Memory]]:
    launch, port = OURS.launch(folder), _free_port()
    command = [*launch.command, "--http", "--host", HOST, "--port", str(port)]
    async with AsyncExitStack() as stack:
        log = stack.enter_context(server_log(OURS.name))
        server = stack.enter_context(subprocess.Popen(command, env=launch.environment, stdout=log, stderr=log))
        stack.callback(server.kill)  # no orderly exit: what was acknowledged must be on disk already
        process = psutil.Process(server.pid)
        with anyio.fail_after(60):
            while not any(link.status == psutil.CONN_LISTEN for link in process.net_connections()):
                if server.poll() is not None:
                    raise BenchmarkError(f"The HTTP server exited; see {log.name}")
                await anyio.sleep(0.1)
        url = f"http://{HOST}:{port}/mcp"
        yield [OURS.memory(Session(await stack.enter_async_context(connect(url)), process)) for _ in range(clients)]


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


async def _stored_ids(folder: Path) -> set[str]:
    """What a new process finds in the folder."""
    ids: set[str] = set()
    page = 1
    async with OURS.serve(folder) as memory:
        while page:
            reply = await memory.session.structured("get_memories", user_id=USER, page=page, page_size=200)
            ids.update(result["id"] for result in reply["results"])
            page = reply.get("next_page")
    return ids
