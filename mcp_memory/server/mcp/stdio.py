"""Serving one client over standard input and output."""

import signal

from mcp.server.stdio import stdio_server

from mcp_memory.core.memory import AsyncMemory
from mcp_memory.server.mcp.protocol import mcp_server


async def serve_stdio(memory: AsyncMemory) -> None:
    server = mcp_server(memory)
    end_on_ctrl_c()
    # The transport comes first: it turns stdout away from whatever the libraries print as they load.
    async with stdio_server() as (incoming, outgoing), memory:
        await server.run(incoming, outgoing, server.create_initialization_options())


def end_on_ctrl_c() -> None:
    """Lets Ctrl+C end the process as SIGTERM does. Python would wait for threads that read stdin or fetch a model."""
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
