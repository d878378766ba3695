"""The model for other languages, and when to suggest it."""

import locale as system_locale
import os
import re
import sys
from collections.abc import Sequence

from mcp_memory.models.calibration import HALF_READ
from mcp_memory.models.choice import embedder_for
from mcp_memory.models.embedder import Embedder
from mcp_memory.rules import languages
from mcp_memory.settings import Settings

MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_TEXTS_READ = 200
_TELLING_SHARE = 0.2
# With this many texts to go by, what the user writes counts and the locale does not.
_ENOUGH_TEXTS = 20
_ADVICE = "`mcp-memory install --multilingual` switches to one that reads about 50 languages (a download of 240 MB)."


def loaded_embedder(settings: Settings) -> Embedder:
    """The multilingual model, loaded. Settings that name a folder with such a model, for use offline, prevail."""
    named = embedder_for(settings, None)
    if named.folder is None or named.reads_only_english:
        named = embedder_for(settings.model_copy(update={"embedding_model": MULTILINGUAL_MODEL}), None)
    named.load()
    return named


def suggestion(embedder: Embedder, texts: Sequence[str] = (), locale: str | None = None) -> str | None:
    """A sentence for the user if the texts, or failing those the locale, call for the multilingual model."""
    if embedder.choice == MULTILINGUAL_MODEL:
        return None
    sample = texts[:: max(1, len(texts) // _TEXTS_READ)]
    unread = sum(not languages.seems_english(each) and embedder.legibility(each) < HALF_READ for each in sample)
    if unread and unread >= _TELLING_SHARE * len(sample):
        return f"About {unread / len(sample):.0%} of the texts are in a language that the model cannot read. {_ADVICE}"
    if len(sample) < _ENOUGH_TEXTS and _is_foreign(locale) and embedder.reads_only_english:
        return f"Your locale is {locale}, and the model reads only English. {_ADVICE}"
    return None


def user_locale() -> str | None:
    """The language of the user's interface, such as de_DE, if the system says."""
    for variable in ("LC_ALL", "LC_MESSAGES", "LANG"):
        if value := os.environ.get(variable):
            return value.partition(".")[0]
    if sys.platform == "win32":
        import ctypes

        return system_locale.windows_locale.get(ctypes.windll.kernel32.GetUserDefaultUILanguage())
    return None


def _is_foreign(locale: str | None) -> bool:
    return re.split("[-_.@]", locale or "")[0].lower() not in ("", "c", "posix", "utf", "en", "english")
