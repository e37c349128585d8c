"""The checks that both gesture methods apply to their examples."""

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import MISSING
from kinetab.errors import KinetabError, Parameter
from kinetab.log import warn_once
from kinetab.training.gestures.examples import GestureExamples
from kinetab_runtime.teach_templates import MIN_GESTURE_FRAMES

MAX_DURATION_RATIO = 7


def validate_examples(examples: GestureExamples) -> None:
    """Raise if an example is too short or too long, or if no channel varies. Warn about missing values."""
    is_incomplete = np.zeros(len(examples), bool)
    for index, (example, clip) in enumerate(zip(examples.table, examples.get_clips(), strict=True)):
        present = [rows != MISSING for rows in clip]
        sample_count = max(int(mask.any(axis=1).sum()) for mask in present)
        if sample_count < MIN_GESTURE_FRAMES:
            problem = f"has only {sample_count} of the {MIN_GESTURE_FRAMES} required samples"
            raise KinetabError(
                f"the example of '{examples.labels[example['label']]}' {example['location']} "
                f"{problem if sample_count else 'is empty or all NaN'}; correct or remove its label"
            )
        is_incomplete[index] = not all(mask.all() for mask in present)
    ratios = examples.durations / examples.median_durations[examples.table["label"]]
    if ratios.max() > MAX_DURATION_RATIO:
        example = examples.table[ratios.argmax()]
        raise KinetabError(
            f"the example of '{examples.labels[example['label']]}' {example['location']} "
            f"lasts {ratios.max():.0f} times as long as that label's median; "
            "give each repetition its own span, or shorten the span to the gesture"
        )
    channels = [
        (channel.name, column[column != MISSING])
        for index in examples.sensor_indices
        for channel, column in zip(examples.sensors[index].channels, examples.counts[index].T, strict=True)
    ]
    constant_names = [name for name, values in channels if not len(values) or values.min() == values.max()]
    if len(constant_names) == len(channels):
        raise KinetabError(
            t"the readings never change, so '{examples.labels[0]}' cannot be learned; "
            t"check the sensor and {Parameter('channels')}"
        )
    for name in constant_names:
        warn_once(f"channel {name} never changes in the training data, so the model cannot use it")
    warn_about_examples(examples, is_incomplete, "has NaN or missing samples")


def warn_about_examples(examples: GestureExamples, mask: NDArray[np.bool], problem: str) -> None:
    """Log one warning for each label that has examples in `mask`. It names the first of them."""
    affected = examples.table[mask]
    for label in np.unique(affected["label"]):
        first, *others = affected["location"][affected["label"] == label]
        suffix = f" (and {len(others)} more of that label)" if others else ""
        warn_once(f"the example of '{examples.labels[label]}' {first} {problem}{suffix}")
