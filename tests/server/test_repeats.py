import unicodedata

import pytest

INTAKE = [("assistant", "Allergic to nuts?"), ("user", "Yes"), ("assistant", "Do you smoke?"), ("user", "Yes")]


async def events(memory, turns, at_a_time):
    calls = (turns[start : start + at_a_time] for start in range(0, len(turns), at_a_time))
    replies = [
        await memory.add(messages=[{"role": role, "content": text} for role, text in call], user_id="ines", run_id="r")
        for call in calls
    ]
    return [each.event for reply in replies for each in reply.results]


@pytest.mark.parametrize("first", [1, 2, 4])
@pytest.mark.parametrize("again", [1, 2, 4])
async def test_the_same_answer_to_another_question_is_a_new_turn_but_the_conversation_again_is_not(
    memory, first, again
):
    assert await events(memory, INTAKE, first) == ["ADD"] * 4
    assert await events(memory, INTAKE, again) == ["NOOP"] * 4


async def test_a_conversation_that_has_grown_adds_only_its_new_turns(memory):
    await events(memory, INTAKE, 4)
    longer = [*INTAKE, ("assistant", "Do you drive?"), ("user", "Yes")]
    assert await events(memory, longer, 6) == ["NOOP"] * 4 + ["ADD"] * 2


@pytest.mark.parametrize(
    "again", ["I keep bées\nat home ", "\nI keep bées\r\nat home", unicodedata.normalize("NFD", "I keep bées\nat home")]
)
async def test_white_space_around_a_text_and_its_unicode_form_make_no_new_memory(memory, again):
    first = (await memory.add("I keep bées\nat home")).results[0]
    second = (await memory.add(again)).results[0]
    assert (second.event, second.id) == ("NOOP", first.id)
