import pytest

from tests.serving import in_process


@pytest.fixture
async def tools(memory):
    async with in_process(memory) as connected:
        yield connected
