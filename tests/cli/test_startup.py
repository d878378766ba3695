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
