"""One user's memories, as recall reads them."""

from collections.abc import Iterable
from typing import Protocol

from mcp_memory.rules.filters import Mask
from mcp_memory.rules.search.corpus import Corpus


class Recallable(Corpus, Protocol):
    def with_ids(self, ids: Iterable[str]) -> Mask: ...
    def matching_pattern(self, pattern: str, among: Mask) -> Mask: ...
