from datetime import timedelta

import anyio
import pytest

from mcp_memory import AsyncMemory, Settings
from mcp_memory.errors import EmbeddingError, InvalidInputError
from mcp_memory.records import Access, Memory, Scope
from mcp_memory.store.lance.rows import Row

FACTS = ["I keep bees on the roof", "My sister lives in Ghent", "The gate code is 4471", "I am allergic to walnuts"]
CHAT = [
    ("Ines", "Morning! The traffic was awful."),
    ("Tomo", "It always is on this side of town."),
    ("Ines", "I need a coffee before anything else."),
    ("Tomo", "The machine is broken again."),
    ("Ines", "Where did you go on holiday?"),
    ("Tomo", "Madeira, with my brother."),
]


async def store(memory, texts, **options):
    """Stores texts, or (speaker, text) pairs, and returns their ids."""
    messages = [{"content": each} if isinstance(each, str) else {"name": each[0], "content": each[1]} for each in texts]
    added = await memory.add(messages=messages, **{"user_id": "ines", **options})
    return [each.id for each in added.results]


async def hits(memory, query, **options):
    found = await memory.search(query, **{"user_id": "ines", "scope_match": "broad", "explain": True, **options})
    return {hit.memory.memory: hit for hit in found.results}


async def best(memory, query, **options):
    return next(iter(await hits(memory, query, **options)))


async def test_a_reply_is_found_through_its_question(memory):
    await store(memory, CHAT, run_id="r1")
    assert set(await hits(memory, "Where did Tomo go on holiday?", top_k=2)) == {text for _, text in CHAT[-2:]}


async def test_a_turn_that_the_caller_cannot_see_lends_nothing(memory):
    question, _ = await store(memory, CHAT[-2:], run_id="r1")

    async def signals(**options):
        return set((await hits(memory, "holiday", **options))["Madeira, with my brother."].signals)

    assert {"neighbours", "keywords"} <= await signals()
    assert not {"neighbours", "keywords"} & await signals(filters={"keywords": {"contains": "Madeira"}})
    await memory.give_feedback(question, "VERY_NEGATIVE")
    assert not {"neighbours", "keywords"} & await signals()


async def test_in_a_group_chat_no_user_is_the_neighbour_of_another(memory):
    await store(memory, CHAT[-2:], run_id="r1", user_id=None)
    reply = (await hits(memory, "Tomo's holiday", user_id=None, run_id="r1"))["Madeira, with my brother."]
    assert set(reply.signals) == {"semantic", "speaker"}


async def test_a_key_bound_to_an_app_learns_nothing_of_another_apps_speakers(memory):
    await store(memory, CHAT, run_id="r1", app_id="chat")
    await store(memory, ["Tomo keeps bees"], app_id="notes")
    found = await hits(memory.restricted(Access(app_id="notes")), "What does Tomo keep?")
    assert [set(hit.signals) for hit in found.values()] == [{"semantic", "keywords"}]


async def test_a_named_speaker_comes_first_even_with_a_name_like_a_word(memory):
    await store(memory, [("Will", "I play the cello"), ("May", "I play the drums"), ("Rose", "I play the flute")])
    assert await best(memory, "What instrument does Will play?") == "I play the cello"
    assert await best(memory, "Will May play an instrument?") == "I play the drums"
    assert await best(memory, "what instrument does rose play") == "I play the flute"


async def test_a_date_in_the_query_picks_among_like_memories(memory, clock):
    for days, dish in [(0, "ramen"), (5, "paella"), (45, "tacos"), (400, "falafel")]:
        await memory.add(f"I cooked {dish}", user_id="ines", timestamp=clock.now - timedelta(days=days))
    for when, dish in [("today", "ramen"), ("last week", "paella"), ("last month", "tacos"), ("in 2025", "falafel")]:
        assert await best(memory, f"What did I cook {when}?") == f"I cooked {dish}"


async def test_a_date_does_not_outweigh_the_subject(memory):
    await memory.add("I am vegetarian and love cooking lentils", user_id="ines", timestamp="2025-01-01")
    await memory.add("The printer is out of toner", user_id="ines")
    assert "vegetarian" in await best(memory, "What should I cook tonight?")


async def test_filters_apply_before_the_limit(memory):
    await store(memory, [f"Tea note {number}" for number in range(200)])
    await memory.add("Bicycles need oil", user_id="ines", metadata={"pin": "yes"})
    assert list(await hits(memory, "tea", top_k=1, filters={"metadata": {"pin": "yes"}})) == ["Bicycles need oil"]


async def test_any_query_is_read_as_words(memory):
    await store(memory, [*FACTS, ("C++ (bot)", "I ride an e-bike")])
    assert await best(memory, 'e-bike AND (c++ "x') == "I ride an e-bike"
    for query in ("the", "???", "🐝", "C++ (bot) in May 2023, " * 2500):
        assert len(await hits(memory, query)) == 5


async def test_a_memorys_own_text_comes_first_and_a_threshold_drops_the_worst(memory):
    await store(memory, FACTS)
    await store(memory, CHAT, run_id="r1")
    for text in [*FACTS, *(text for _, text in CHAT)]:
        assert await best(memory, text, threshold=0.5) == text
    everything = await hits(memory, "What food must I avoid?")
    scores = [hit.score for hit in everything.values()]
    assert scores == sorted(scores, reverse=True)
    assert list(await hits(memory, "What food must I avoid?", threshold=scores[2])) == list(everything)[:3]
    assert await hits(memory, "quantum chromodynamics", threshold=0.3) == {}
    with pytest.raises(InvalidInputError, match="threshold"):
        await hits(memory, "food", threshold=30)


async def test_without_keyword_search_words_add_nothing(memory):
    await store(memory, FACTS)
    with_words, without = [(await hits(memory, "4471", keyword_search=each))[FACTS[2]] for each in (True, False)]
    assert set(with_words.signals) == {"semantic", "keywords"}
    assert sum(with_words.signals.values()) == pytest.approx(with_words.score)
    assert without.signals == {"semantic": pytest.approx(without.score)}
    assert without.score < with_words.score
    assert (await hits(memory, "4471", explain=False))[FACTS[2]].signals is None


async def test_feedback_lifts_among_near_ties_sinks_and_hides(memory):
    texts = ["The wifi network is called Larkmill", "The wifi network is named Larkmill", FACTS[0]]
    ids = dict(zip(texts, await store(memory, texts), strict=True))
    first, second, unrelated = await hits(memory, "wifi network")
    for text in (second, unrelated):
        await memory.give_feedback(ids[text], "POSITIVE")
    assert list(await hits(memory, "wifi network")) == [second, first, unrelated]
    await memory.give_feedback(ids[second], "NEGATIVE")
    assert list(await hits(memory, "wifi network")) == [first, second, unrelated]
    await memory.give_feedback(ids[second], "VERY_NEGATIVE")
    assert list(await hits(memory, "wifi network")) == [first, unrelated]


async def test_text_without_spaces_is_found(memory):
    notes = [
        "我每周六去游泳",
        "我喜欢喝绿茶",
        "我的猫叫小白",
        "我在北京工作",
        "我对花生过敏",
        "毎朝コーヒーを飲みます",
        "ฉันชอบว่ายน้ำ",
    ]
    await store(memory, notes)
    asked = {"游泳": 0, "我什么时候去游泳？": 0, "猫": 2, "我对什么过敏": 4, "绿茶": 1, "コーヒー": 5, "ว่ายน้ำ": 6}
    assert {query: notes.index(await best(memory, query)) for query in asked} == asked
    assert list(await hits(memory, "游泳", threshold=0.5)) == [notes[0]]


@pytest.mark.parametrize("keyword_search", [True, False])
async def test_a_fact_at_the_end_of_a_long_text_is_found(memory, keyword_search):
    minutes = " ".join(f"Item {number} of the budget was discussed and put off." for number in range(150))
    await store(memory, [*FACTS, f"{minutes} The spare key is under the blue flowerpot."])
    assert "flowerpot" in await best(memory, "Where is the spare key?", keyword_search=keyword_search)


async def test_another_writers_turns_join_the_conversation(memory, folder, clock):
    *_, question = await store(memory, CHAT[:-1], run_id="r1")
    await hits(memory, "holiday")
    async with AsyncMemory(Settings(dir=folder), clock=clock) as other:
        await store(other, CHAT[-1:], run_id="r1")
        assert "keywords" in (await hits(memory, "holiday"))[CHAT[-1][1]].signals
        await other.delete(question)
        assert "keywords" not in (await hits(memory, "holiday"))[CHAT[-1][1]].signals


async def test_partitions_larger_than_the_budget_give_the_same_answers(memory, folder, clock):
    for user in ("ines", "tomo"):
        await store(memory, [*FACTS, *CHAT], user_id=user, run_id="r1")
    async with AsyncMemory(Settings(dir=folder, memory_budget_mb=0.001), clock=clock) as cramped:
        await store(cramped, ["My holiday was in Tartu"], run_id="r1")
        for user in ("ines", "tomo", "ines", "*"):
            assert await hits(cramped, "holiday", user_id=user) == await hits(memory, "holiday", user_id=user) != {}
        assert cramped._runtime.index.nbytes < memory._runtime.index.nbytes


async def test_a_large_partition_loads_whole_while_it_is_written_to(memory, folder, clock):
    runtime = memory._runtime
    vectors = runtime.embedder.embed_all(["filler"])  # Embedding each row would take half a minute.
    rows = [Row(Memory(f"m{n}", f"filler {n}", Scope("ines"), clock.now, clock.now), vectors) for n in range(9000)]
    with runtime.store.transaction() as transaction:
        transaction.put(rows)
    async with AsyncMemory(Settings(dir=folder), clock=clock) as fresh:
        await hits(memory, "filler")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(hits, fresh, "filler")
            for number in range(3):
                await memory.delete(f"m{number}")
                await memory.update(f"m{number + 10}", text=FACTS[number])
            await store(memory, FACTS[3:])
        assert (await fresh.get_all(user_id="ines")).count == 8998
        assert [await best(fresh, text) for text in FACTS] == FACTS


async def test_the_reranker_loads_only_when_asked_for_and_says_if_it_cannot(folder, tmp_path):
    async with AsyncMemory(Settings(dir=folder, rerank_model=str(tmp_path / "missing"))) as memory:
        await store(memory, FACTS)
        assert await best(memory, "bees") == FACTS[0]
        with pytest.raises(EmbeddingError, match="MCP_MEMORY_RERANK_MODEL"):
            await hits(memory, "bees", rerank=True)
