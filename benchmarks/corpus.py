"""Seeded synthetic memories and queries. None repeats, so no cache or duplicate check can shorten a call."""

from collections.abc import Iterator, Sequence
from itertools import islice
from random import Random

WORDS = {
    "person": "Ines, Tomas, Priya, Kofi, Mei, Oskar, Leila, Bruno, Hana, Ravi, Noor, Felix, Yara, Dmitri, Amara, Sven, "
    "my sister, my manager, our neighbour, the landlord, my dentist, an old classmate, the new intern, my grandfather",
    "place": "Lisbon, Osaka, Nairobi, Tallinn, Quito, Perth, Glasgow, Hanoi, Denver, Naples, Accra, Bergen, Pune, "
    "the office, the library, the harbour, the old town, the community centre, the airport, the night market",
    "thing": "bicycle, laptop, piano, camera, tent, sofa, telescope, kayak, printer, kettle, guitar, backpack, router, "
    "greenhouse, bookshelf, sewing machine, van, wetsuit, keyboard, chess set, oven, drone, mattress, violin",
    "quality": "second-hand, noisy, sturdy, borrowed, overpriced, tiny, dented, elegant, heavy, foldable, vintage, "
    "waterproof, unreliable, handmade, bright green, refurbished",
    "hobby": "climbing, pottery, birdwatching, swimming, baking, woodwork, sketching, fencing, gardening, salsa, "
    "rowing, knitting, cross-country skiing, calligraphy, improvised theatre, fishing, yoga, beekeeping",
    "food": "ramen, lentil soup, paella, dumplings, sourdough, falafel, oysters, mushroom risotto, tacos, pancakes, "
    "green curry, goat cheese, smoked trout, mango salad, dark chocolate, pierogi",
    "work": "billing migration, quarterly forecast, onboarding guide, search redesign, grant proposal, audit, "
    "database upgrade, hiring plan, mobile release, supplier contract, thesis chapter, incident review",
    "tool": "Python, Rust, Postgres, Kubernetes, spreadsheets, Terraform, Figma, LaTeX, Kafka, TypeScript, SQLite, R",
    "time": "last spring, on Monday, after the holidays, two years ago, every other weekend, in October, yesterday, "
    "before breakfast, during the storm, at the end of term, late on Friday, in early March",
    "reason": "the budget was cut, the weather turned, nobody else volunteered, the doctor advised it, "
    "the train was cancelled, the children insisted, the deadline moved, it saves an hour a day, the lease ran out, "
    "a friend recommended it, the first attempt failed, the reviews were glowing",
}
CHOICES = {slot: words.split(", ") for slot, words in WORDS.items()}

STATEMENTS = (
    "{person} bought a {quality} {thing} in {place} {time}.",
    "{person} took up {hobby} {time} because {reason}, and now practises near {place}.",
    "I had {food} with {person} in {place} {time} and we talked about the {work} for hours.",
    "We moved the {work} to {tool} {time} because {reason}; {person} is in charge of it.",
    "{person} cannot stand {food} but will travel as far as {place} for a day of {hobby}.",
    "Remind me to return the {quality} {thing} to {person} before the trip to {place}.",
    "The {work} slipped {time} since {reason}. {person} wants to redo it in {tool}, and I said that I would help "
    "once I am back from {place}.",
    "I gave up {hobby} {time} and sold the {quality} {thing} to {person}, mostly because {reason}.",
    "{person} taught me {tool} {time} in exchange for {food} and a lift to {place}.",
    "After {hobby} in {place}, {person} cooked {food} for everyone and fixed my {quality} {thing}. It was the best "
    "evening in months, even though {reason}.",
)
QUESTIONS = (
    "Where did {person} get the {quality} {thing}?",
    "Why did {person} start {hobby} {time}?",
    "Who had {food} with me in {place} {time}?",
    "Is {person} still using {tool} for the {work}?",
    "What should I bring {person} from {place} besides {food}?",
    "What happened to the {quality} {thing} after {hobby}?",
    "status of the {work} with {person} in {place}",
)


def statements(seed: str) -> Iterator[str]:
    return _distinct(STATEMENTS, Random(seed))


def questions(seed: str) -> Iterator[str]:
    return _distinct(QUESTIONS, Random(seed))


def take(texts: Iterator[str], count: int) -> list[str]:
    return list(islice(texts, count))


def _distinct(templates: Sequence[str], random: Random) -> Iterator[str]:
    seen: set[str] = set()
    while True:
        text = random.choice(templates).format_map({slot: random.choice(words) for slot, words in CHOICES.items()})
        if text not in seen:
            seen.add(text)
            yield text[0].upper() + text[1:]
