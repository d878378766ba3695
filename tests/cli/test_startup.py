import subprocess
import sys

PROGRAM = """
import sys
from mcp_memory.cli.startup import speed_up_imports

speed_up_imports()
import lancedb

print("lance_namespace_urllib3_client.api" in sys.modules)
from lance_namespace_urllib3_client import TableApi

print(TableApi.__name__)
"""


def test_lancedb_loads_without_its_rest_client_which_still_loads_on_demand():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split() == ["False", "TableApi"]


def test_the_server_loads_without_the_sdks_client_which_still_loads_on_demand():
    program = """
import sys
from mcp_memory.cli.startup import speed_up_the_server

speed_up_the_server()
import mcp_memory.server.mcp.protocol

print("mcp.client" in sys.modules, "mcp.server.mcpserver" in sys.modules)
import mcp

print(mcp.Client.__name__, mcp.server.MCPServer.__name__)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == ["False", "False", "Client", "MCPServer"]
