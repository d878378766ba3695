from collections.abc import Callable, Mapping

import numpy as np
import pytest

from mcp_memory.models.embedder import Embedder
from mcp_memory.rules.categories import DEFAULT_CATEGORIES, EXAMPLE_STATEMENTS, assign, examples
from mcp_memory.settings import Settings

Categorize = Callable[[str, Mapping[str, str]], tuple[str, ...]]


@pytest.fixture(scope="module")
def categories_of() -> Categorize:
    embedder = Embedder(Settings())

    def categories_of(memory: str, custom: Mapping[str, str]) -> tuple[str, ...]:
        labels, texts = zip(*examples(custom), strict=True)
        return assign(labels, embedder.embed_labels(texts, EXAMPLE_STATEMENTS) @ embedder.embed(memory))

    return categories_of


@pytest.mark.parametrize(
    ("memory", "category"),
    [
        ("My name is Ines", "personal_details"),
        ("I have twin brothers", "family"),
        ("I work at Siemens as a product manager", "professional_details"),
        ("Plays volleyball on Tuesdays", "sports"),
        ("Flying to Tokyo in April", "travel"),
        ("I love sushi", "food"),
        ("Favourite band is Radiohead", "music"),
        ("I'm allergic to penicillin", "health"),
        ("The project uses PostgreSQL 16", "technology"),
        ("I crochet in the evenings", "hobbies"),
        ("I only wear linen shirts", "fashion"),
        ("Loves Breaking Bad", "entertainment"),
        ("Finished my PhD last week", "milestones"),
        ("Keep answers short", "user_preferences"),
    ],
)
def test_a_plain_fact_gets_its_category(categories_of: Categorize, memory: str, category: str) -> None:
    assert categories_of(memory, {})[0] == category


@pytest.mark.parametrize("memory", ["ok thanks", "Hey! Good to see you", "The gate code is 4471", "My bike was stolen"])
def test_an_unclear_text_gets_no_category(categories_of: Categorize, memory: str) -> None:
    assert categories_of(memory, {}) == ()


@pytest.mark.parametrize("memory", ["We deploy on Tuesdays", "The Python workers eat too much memory"])
def test_a_word_in_common_with_a_category_does_not_put_work_in_it(categories_of: Categorize, memory: str) -> None:
    assert set(categories_of(memory, {})) <= {"technology", "professional_details"}


@pytest.mark.parametrize(
    ("memory", "categories"),
    [("My cat is called Tom", ("pets",)), ("I put 500 a month in index funds", ("finance",)), ("I love sushi", ())],
)
def test_custom_categories_replace_the_defaults(
    categories_of: Categorize, memory: str, categories: tuple[str, ...]
) -> None:
    assert categories_of(memory, {"pets": "", "finance": "Money, banking and investments"}) == categories


@pytest.mark.parametrize(
    ("similarities", "categories"),
    [
        ([0.6, 0.59, 0.3, 0.1], ("food",)),
        ([0.47, 0.48, 0.5, 0.1], ("travel", "food")),
        ([0.5, 0.5, 0.49, 0.48], ("food", "travel")),
        ([0.1, 0.2, 0.15, -0.1], ()),
    ],
)
def test_a_second_category_must_be_nearly_as_close_and_there_is_no_third(
    similarities: list[float], categories: tuple[str, ...]
) -> None:
    assert assign(["food", "food", "travel", "music"], np.array(similarities, dtype=np.float32)) == categories


def test_the_examples_cover_every_default_and_are_few_enough_to_embed_at_first_use() -> None:
    assert {label for label, _ in examples({})} == {None, *DEFAULT_CATEGORIES}
    assert len(examples({})) <= 250
