"""Text as search reads it: terms for matching, and passages for embedding."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache

from py_rust_stemmers import SnowballStemmer

PASSAGE_CHARACTERS = 480
"""Within the model's 512 tokens in any script, and short enough that one sentence still shapes the vector."""

STOP_WORDS = frozenset(
    """a about above after again against ain all am an and any are aren as at be because been before being below
    between both but by can couldn d did didn do does doesn doing don down during each few for from further had hadn
    has hasn have haven having he her here hers herself him himself his how i if in into is isn it its itself just ll
    m ma me mightn more most mustn my myself needn no nor not now o of off on once only or other our ours ourselves
    out over own re s same shan she should shouldn so some such t than that the their theirs them themselves then
    there these they this those through to too under until up ve very was wasn we were weren what when where which
    while who whom why will with won wouldn y you your yours yourself yourselves""".split()  # noqa: SIM905
)

# The stemmer cannot know these, and a question says "did she buy" where its answer says "I bought".
_IRREGULAR = {
    form: base
    for base, *forms in map(
        str.split,
        """become became, begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
        child children, choose chose chosen, come came, draw drew drawn, drink drank, drive drove driven, eat ate
        eaten, feel felt, find found, fly flew flown, forget forgot forgotten, get got gotten, give gave given, go goes
        went gone, grow grew grown, hear heard, hold held, keep kept, know knew known, learn learnt, lose lost, make
        made, meet met, pay paid, ride rode ridden, run ran, say said, see saw seen, sell sold, send sent, sing sang
        sung, sleep slept, speak spoke spoken, spend spent, swim swam, take took taken, teach taught, tell told, think
        thought, throw threw thrown, wear wore worn, write wrote written""".split(","),  # noqa: SIM905
    )
    for form in forms
}

# Thai, Lao, Burmese, Khmer, kana and Han have no spaces between words, and Korean joins its particles on.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
# To `re`, the vowel signs of India's scripts are no letters.
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])"
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
_TOKEN = re.compile(rf"([{_UNSPACED}]+|[{_EMOJI}])|({_LETTER}+)")
_SPACED_LETTER = re.compile(_LETTER)
_ASCII_WORD = re.compile("[a-z0-9]+")
# Accents, and the vowel points of Hebrew and Arabic: people leave them out as they type.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u05b0-\u05bc\u064b-\u0652]")
_BREAKS = (re.compile(r"[.!?]\s|[。！？\n]"), re.compile(r"\s"))
_STEMMER = SnowballStemmer("english")


def terms(text: str) -> list[str]:
    """Stems without stop words or accents; in a script without spaces, single characters and their pairs."""
    if text.isascii():  # The same result, three times as fast.
        return [_stem(word) for word in _ASCII_WORD.findall(text.lower()) if word not in STOP_WORDS]
    plain = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
    found: list[str] = []
    for unspaced, word in _TOKEN.findall(unicodedata.normalize("NFC", plain)):
        if unspaced:
            found += [*unspaced, *map(str.__add__, unspaced, unspaced[1:])]
        elif word not in STOP_WORDS:
            found.append(_stem(word))
    return found


def whole_word(word: str) -> str:
    """A pattern for the word where it is no part of a longer one, as far as its script shows that."""
    starts, ends = (_SPACED_LETTER.match(each) for each in (word[0], word[-1]))
    return (r"(?<![^\W_])" if starts else "") + re.escape(word) + (r"(?![^\W_])" if ends else "")


def is_question(text: str) -> bool:
    return text.rstrip().endswith(("?", "？", "؟"))


def passages(text: str) -> list[str]:
    """The text in pieces that the model reads whole, cut after a sentence or else a word where one is near."""
    pieces = []
    start = 0
    while len(text) - start > PASSAGE_CHARACTERS:
        end = _last_break(text, start + PASSAGE_CHARACTERS // 2, start + PASSAGE_CHARACTERS)
        pieces.append(text[start:end])
        start = end
    return [*pieces, text[start:]]


def term_counts(text: str) -> tuple[Counter[str], float]:
    """How often each term occurs, and the length in terms.

    A long text counts as its best passage for each term, or BM25's length penalty would bury a fact inside it.
    """
    parts = [terms(each) for each in passages(text)]
    counts = Counter(parts[0])
    for part in parts[1:]:
        counts |= Counter(part)
    return counts, sum(map(len, parts)) / len(parts)


def texts_to_embed(text: str, speaker: str | None) -> list[str]:
    return [f"{speaker}: {each}" if speaker else each for each in passages(text)]


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    return str(_STEMMER.stem_word(_IRREGULAR.get(word, word)))


def _last_break(text: str, earliest: int, latest: int) -> int:
    ends = ([match.end() for match in pattern.finditer(text, earliest, latest)] for pattern in _BREAKS)
    return next((found[-1] for found in ends if found), latest)
