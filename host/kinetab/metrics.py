"""The one definition of precision, recall and F1, and the matching of segments."""

from dataclasses import dataclass
from typing import Self

lazy import numpy as np
lazy from numpy.typing import NDArray

MIN_SEGMENT_IOU = 0.5


@dataclass(frozen=True)
class DetectionCounts:
    """True positives, false positives and false negatives. A ratio whose denominator is 0 is 0."""

    tp: int = 0
    fp: int = 0
    fn: int = 0

    @classmethod
    def from_totals(cls, correct_count: int, predicted_count: int, true_count: int) -> Self:
        return cls(correct_count, predicted_count - correct_count, true_count - correct_count)

    def __add__(self, other: DetectionCounts) -> DetectionCounts:
        return DetectionCounts(self.tp + other.tp, self.fp + other.fp, self.fn + other.fn)

    @property
    def precision(self) -> float:
        return self.tp / max(self.tp + self.fp, 1)

    @property
    def recall(self) -> float:
        return self.tp / max(self.tp + self.fn, 1)

    @property
    def f1_ratio(self) -> tuple[int, int]:
        """The numerator and the denominator of F1."""
        return 2 * self.tp, 2 * self.tp + self.fp + self.fn

    @property
    def f1(self) -> float:
        numerator, denominator = self.f1_ratio
        return numerator / max(denominator, 1)

    def get_ratios(self) -> dict[str, float]:
        return {"precision": self.precision, "recall": self.recall, "f1": self.f1}

    def as_dict(self) -> dict[str, float]:
        return {**self.get_ratios(), "tp": self.tp, "fp": self.fp, "fn": self.fn}


def count_segment_matches(
    true_labels: NDArray[np.integer], predicted_labels: NDArray[np.integer], lengths: NDArray[np.integer] | None = None
) -> DetectionCounts:
    """Match runs of one label whose intersection over union is at least `MIN_SEGMENT_IOU`.

    The arrays hold a label index for each consecutive interval, or a negative number for no label. `lengths` are the
    intervals' lengths, 1 by default. Time without a true label counts towards neither intersection nor union.
    """
    weights = (true_labels >= 0) * (1 if lengths is None else lengths)
    true_runs, predicted_runs = (
        np.cumsum(np.diff(labels, prepend=labels[:1]) != 0) for labels in (true_labels, predicted_labels)
    )
    true_lengths = np.bincount(true_runs, weights)
    predicted_lengths = np.bincount(predicted_runs, weights * (predicted_labels >= 0))
    # Both run indices only increase, so their sum identifies a pair of overlapping runs.
    pairs = true_runs + predicted_runs
    intersections = np.bincount(pairs, weights * (true_labels == predicted_labels))[pairs]
    unions = true_lengths[true_runs] + predicted_lengths[predicted_runs] - intersections
    is_match = (intersections > 0) & (intersections >= MIN_SEGMENT_IOU * unions)
    match_count = min(len(np.unique(runs[is_match])) for runs in (true_runs, predicted_runs))
    return DetectionCounts.from_totals(
        match_count, int(np.count_nonzero(predicted_lengths)), int(np.count_nonzero(true_lengths))
    )
