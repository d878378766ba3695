"""Cosines on one scale, whichever model made them.

Unrelated texts score about 0.05 under the default model and 0.75 under E5. Every threshold and weight is written for
the default model's range, and a `Scale` carries another model's cosines onto it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

Cosine = TypeVar("Cosine", float, NDArray[np.float32])


class Landmarks(NamedTuple):
    """A model's mean cosine for texts that have nothing to do with each other, and for texts that belong together."""

    unrelated: float
    related: float


@dataclass(frozen=True, slots=True)
class Scale:
    gain: float = 1.0
    shift: float = 0.0

    @classmethod
    def between(cls, own: Landmarks, reference: Landmarks) -> Self:
        gain = (reference.related - reference.unrelated) / (own.related - own.unrelated)
        return cls(gain, reference.unrelated - gain * own.unrelated)

    def closeness(self, cosine: Cosine) -> Cosine:
        """What the default model's cosine would be. It keeps the order, and near-copies may pass 1."""
        return cosine if (self.gain, self.shift) == (1, 0) else cosine * self.gain + self.shift

    def cosine_for(self, closeness: float) -> float:
        """A threshold in this model's own cosines."""
        return (closeness - self.shift) / self.gain


@lru_cache(maxsize=16)
def rows_by_label(labels: tuple[str | None, ...]) -> Mapping[str | None, NDArray[np.intp]]:
    """Where each label's examples stand in an array of closenesses."""
    return {label: np.flatnonzero([other == label for other in labels]) for label in dict.fromkeys(labels)}
