"""`rerank=True` with the real cross-encoder: the one in MCP_MEMORY_RERANK_MODEL, or else the default's weights."""

import os

import pytest

from tests.interop.conversion import converted

QUERY = "How many people live in Berlin?"
ANSWER = "Berlin has a population of 3,520,031 people."
DECOY = "People love to live in Berlin."


@pytest.fixture(scope="module", autouse=True)
def _model_is_at_hand():
    folder = os.environ.get("MCP_MEMORY_RERANK_MODEL") or str(converted("cross-encoder/ms-marco-MiniLM-L6-v2"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MCP_MEMORY_RERANK_MODEL", folder)
        yield


@pytest.fixture
async def search(memory):
    async def search(query=QUERY, **options):
        return (await memory.search(query, **{"rerank": True, "explain": True, **options})).results

    await memory.add(messages=[{"content": text} for text in (ANSWER, DECOY, "I keep bees on the roof")])
    return search


async def test_the_cross_encoder_puts_the_answer_above_a_text_with_the_querys_words(search):
    assert [hit.memory.memory for hit in await search(rerank=False, top_k=1)] == [DECOY]
    assert [hit.memory.memory for hit in await search(top_k=1)] == [ANSWER]


async def test_its_verdict_is_blended_into_the_score(search):
    first, *_, last = await search()
    assert first.signals["rerank"] > 0
    assert first.signals["semantic"] > 0
    assert sum(first.signals.values()) == pytest.approx(first.score)
    assert 0 <= last.score < first.score < 1
    assert await search(threshold=first.score) == (first,)


async def test_it_reads_the_passage_of_a_long_text_that_matches(memory, search):
    await memory.add("The budget was discussed and put off. " * 200 + "The spare key is under the blue flowerpot.")
    first, *_ = await search("Where is the spare key?")
    assert first.memory.memory.endswith("flowerpot.")
    assert first.signals["rerank"] > 0


async def test_a_query_longer_than_the_model_reads_is_cut(search):
    assert len(await search(QUERY * 500)) == 3


async def test_a_correction_stays_ahead_of_what_it_corrects(memory, search):
    await memory.add("The sync job runs at 01:00")
    await memory.add("Correction: sync now starts at 05:15")
    first, *_ = await search("when does the sync job run")
    assert "05:15" in first.memory.memory
