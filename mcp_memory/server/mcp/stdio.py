"""Serving one client over standard input and output."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from threading import Thread

from mcp_memory.core.memory import AsyncMemory
from mcp_memory.server.mcp.lines import serve_lines
from mcp_memory.server.mcp.protocol import mcp_server


async def serve_stdio(memory: AsyncMemory, lines: Iterable[bytes], write: Callable[[bytes], None]) -> None:
    """`lines` and `write` are those of `claim_stdio`, or of a relay that found no engine."""

    def send(line: bytes) -> None:
        with suppress(BrokenPipeError):  # The client has left, and its lines end next.
            write(line)

    server = mcp_server(memory)
    end_on_ctrl_c()
    async with memory:
        await serve_lines(server, _read_in_a_thread(lines), send)


def end_on_ctrl_c() -> None:
    """Lets Ctrl+C end the process as SIGTERM does. Python would wait for a thread that fetches a model."""
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


async def _read_in_a_thread(lines: Iterable[bytes]) -> AsyncIterator[bytes]:
    """The thread never waits for the server, so a client that writes much before it reads cannot block both."""
    loop, waiting = asyncio.get_running_loop(), asyncio.Queue[bytes | None]()

    def read() -> None:
        try:
            for line in lines:
                loop.call_soon_threadsafe(waiting.put_nowait, line)
        finally:
            loop.call_soon_threadsafe(waiting.put_nowait, None)

    Thread(target=read, daemon=True).start()
    while (line := await waiting.get()) is not None:
        yield line
