"""Layers and stages: what a training method returns and `compile_image` encodes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kinetab_runtime.layout import OWN

type LayerKind = Literal["states", "gestures", "rules"]


@dataclass(frozen=True, eq=False)
class Stage:
    """A kernel, named by `kind`, and its constant tables."""

    kind: str
    words: NDArray[np.int16] = field(default_factory=lambda: np.zeros(0, np.int16))  # the table, from OWN
    data: bytes = b""
    sensor: int | None = None  # index of the sensor that a front end reads

    def get_word(self, index: int) -> int:
        """Return a word of the table. `index` counts as the kernel's constants do."""
        return int(self.words[index - OWN])

    @property
    def size_bytes(self) -> int:
        """The size of the encoded stage."""
        return 10 + len(self.kind) + 2 * len(self.words) + len(self.data)


@dataclass(frozen=True, eq=False)
class Layer:
    """A sequence of stages that emits events. Boards skip `notes`; docs/format.md lists its keys."""

    name: str
    kind: LayerKind
    labels: tuple[str, ...]
    period: Fraction  # seconds per frame
    stages: tuple[Stage, ...]
    notes: Mapping[str, Any] = field(default_factory=dict)
    step: Fraction | None = None  # preferred seconds per block; None selects it from `period`

    @property
    def has_counts(self) -> bool:
        """Whether the layer's events carry a count of repetitions."""
        return self.kind == "states" and bool(self.notes.get("counts"))


def pack_words(*parts: ArrayLike) -> NDArray[np.int16]:
    """Concatenate numbers and arrays into a table. Raise OverflowError if a value is not a 16-bit integer."""
    values = np.concatenate([np.ravel(part) for part in parts])
    table = values.astype(np.int16)
    if not np.array_equal(table, values):
        raise OverflowError(f"{values[table != values][0]} is not a 16-bit integer, as a table's word must be")
    return table
