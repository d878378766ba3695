import anyio
import pytest

from mcp_memory import AsyncMemory, Settings
from tests.store.lived_in import live_in


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """A store to copy. No test changes it."""
    folder = tmp_path_factory.mktemp("template") / "store"
    anyio.run(live_in, AsyncMemory(Settings(dir=folder)))
    return folder
