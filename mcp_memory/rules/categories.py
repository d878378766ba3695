"""Sorts a memory into categories by its likeness to a few texts that stand for each."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

DEFAULT_CATEGORIES: Mapping[str, str] = {
    "personal_details": "Name, age, birthday, home town, languages and where someone lives",
    "family": "Family: partner, children, parents, siblings and other relatives",
    "professional_details": "Job, employer, career, colleagues and work projects",
    "sports": "Playing or following sports, teams, exercise and training",
    "travel": "Travel: trips, holidays, flights, hotels and destinations",
    "food": "Food and drink: meals, cooking, diet and restaurants",
    "music": "Music: songs, bands, concerts and instruments",
    "health": "Health: illness, allergies, medication, sleep and doctors",
    "technology": "Technology: software, programming, computers and devices",
    "hobbies": "Hobbies, crafts and other free-time activities",
    "fashion": "Fashion: clothes, shoes, accessories and style",
    "entertainment": "Entertainment: films, TV series, books and video games",
    "milestones": "Life events and achievements: graduation, wedding, birth, promotion",
    "user_preferences": "How the user wants the assistant to answer: tone, length and format",
    "misc": "Errands, reminders and other odds and ends",
}

# A memory is a statement, and lies closer to other statements than to a description.
_STATEMENTS: Mapping[str, tuple[str, ...]] = {
    "personal_details": (
        "My name is Sam and I am 34 years old",
        "Lives in an apartment in the city, originally from Canada",
        "Was born on 12 May and is a native Spanish speaker",
        "My home address, phone number and email",
    ),
    "family": (
        "My wife and I have two kids, a son and a daughter",
        "Has an older brother and a younger sister",
        "My mom and dad look after my grandmother",
        "Her husband, her aunt and her cousins",
    ),
    "professional_details": (
        "Works as a senior engineer at a large company",
        "My manager wants the client report before the team meeting",
        "I am a teacher by profession, and used to work as a nurse",
        "Runs a small business and is hiring staff",
    ),
    "sports": (
        "Plays tennis and basketball every week",
        "Is a fan of the local football club and goes to every match",
        "Goes running, swimming and cycling, and lifts weights at the gym",
    ),
    "travel": (
        "Is going on a trip to Italy next summer",
        "Prefers a window seat when flying with an airline",
        "Visited Thailand on vacation and stayed in a hostel",
    ),
    "food": (
        "Loves eating pizza, noodles and spicy dishes",
        "Is vegetarian and does not eat meat or fish",
        "Drinks coffee, tea and sometimes wine",
        "Bakes cakes and cooks dinner from a recipe",
    ),
    "music": (
        "Listens to jazz, rock and hip hop",
        "Plays the guitar and the piano, and sings",
        "My favourite singer released a new album",
    ),
    "health": (
        "Is allergic to nuts and pollen",
        "Was diagnosed with diabetes and takes pills every day",
        "Has back pain after an injury and needs surgery",
        "Sees a therapist for anxiety and insomnia",
    ),
    "technology": (
        "Writes code in Python and JavaScript",
        "Uses a Linux laptop and an Android phone",
        "The app runs on a cloud server with a SQL database",
        "Uses git, Docker and a code editor",
    ),
    "hobbies": (
        "Enjoys painting, drawing and photography in their spare time",
        "Loves gardening, fishing and hiking on weekends",
        "Does knitting, pottery and woodworking",
        "Collects stamps, does puzzles and plays chess",
    ),
    "fashion": (
        "Usually wears jeans, a black jacket and sneakers",
        "Bought a dress and a handbag from a designer brand",
        "Likes jewellery, makeup and vintage outfits",
    ),
    "entertainment": (
        "My favourite movie is a science fiction thriller",
        "Is watching a comedy show on Netflix",
        "Reads fantasy novels and listens to podcasts",
        "Plays video games on a console",
    ),
    "milestones": (
        "Graduated from university with a degree",
        "Got engaged and then married last year",
        "Just bought our first house",
        "Finally got promoted and won an award",
    ),
    "user_preferences": (
        "Prefers short, concise answers in bullet points",
        "Always reply in a casual tone, without emojis",
        "Wants detailed explanations with examples",
    ),
    "misc": ("Remember to pick up the parcel and take out the trash",),
}

# Set for all-MiniLM-L6-v2, under which unrelated texts seldom pass 0.2.
_CLEAR_SIMILARITY = 0.24
_SECOND_CATEGORY_SHARE = 0.9


def examples(custom: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """The (category, text) pairs to embed. `custom`, name to description, replaces the defaults unless it is empty."""
    if custom:
        return tuple((name, _describe(name, description)) for name, description in custom.items())
    return tuple(
        (name, text) for name, description in DEFAULT_CATEGORIES.items() for text in (description, *_STATEMENTS[name])
    )


def assign(labels: Sequence[str], similarities: NDArray[np.float32]) -> tuple[str, ...]:
    """Up to two categories, best first, for a text with these cosines to `examples`; none when it is unclear."""
    closest: dict[str, float] = {}
    for label, similarity in zip(labels, similarities.tolist(), strict=True):
        if similarity >= closest.get(label, _CLEAR_SIMILARITY):
            closest[label] = similarity
    leaders = sorted(closest, key=closest.__getitem__, reverse=True)[:2]
    return tuple(label for label in leaders if closest[label] >= _SECOND_CATEGORY_SHARE * closest[leaders[0]])


def _describe(name: str, description: str) -> str:
    words = name.replace("_", " ")
    return f"{words}: {description}" if description.strip() else words
