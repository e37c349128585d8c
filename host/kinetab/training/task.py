"""The input of a training method: quantised recordings, labels, limits and settings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import count

import numpy as np
from numpy.typing import NDArray

from kinetab.compile.image import compute_image_size
from kinetab.contract import UNLABELLED, Sensor
from kinetab.data.types import Span
from kinetab.errors import KinetabError, Parameter
from kinetab.model.layers import Layer
from kinetab.model.provenance import Provenance, encode_provenance
from kinetab.model.timing import select_frame_period
from kinetab.training.settings import MethodSettings


@dataclass(frozen=True, eq=False)
class QuantisedRecording:
    """A recording as a board samples it: 16-bit counts for each of the model's sensors, starting at time zero."""

    name: str
    counts: tuple[NDArray[np.int16], ...]
    spans: tuple[Span, ...]
    subject: str | None = None

    def compute_frame_labels(
        self, labels: Sequence[str], period: Fraction, frame_count: int, delay_frames: int = 0
    ) -> NDArray[np.int32]:
        """Return, for each frame, the index in `labels` of the label at its midpoint, or `UNLABELLED`.

        With `delay_frames`, a frame gets the label of the frame that many frames earlier.
        """
        label_indices = {label: index for index, label in enumerate(labels)}
        midpoints = (np.arange(frame_count) + 0.5 - delay_frames) * float(period)
        frame_labels = np.full(frame_count, UNLABELLED, np.int32)
        for span in self.spans:
            start_frame, end_frame = np.searchsorted(midpoints, [span.start, span.end])
            frame_labels[start_frame:end_frame] = label_indices.get(span.label, UNLABELLED)
        return frame_labels


@dataclass(frozen=True, eq=False)
class LayerTask[SettingsT: MethodSettings = MethodSettings]:
    """Everything that a method needs to train one layer."""

    name: str
    recordings: tuple[QuantisedRecording, ...]
    sensors: tuple[Sensor, ...]  # every sensor of the model
    sensor_indices: tuple[int, ...]  # the sensors that this layer reads
    labels: tuple[str, ...]  # the labels to recognise
    background: tuple[str, ...] = ()  # the labels that a gesture method must ignore
    max_bytes: int | None = None  # limits an image of the sensors and this layer; None selects the method's default
    max_delay: float | None = None  # in seconds
    seed: int = 0
    step: Fraction | None = None  # in seconds; None lets the method choose, unless layers share a step
    provenance: Provenance | None = None  # set if `max_bytes` limits the whole file, which includes it
    settings: SettingsT = field(kw_only=True)

    def select_frame_period(self, requested_seconds: float) -> Fraction:
        """Return the longest valid frame period up to `requested_seconds`, or else the shortest valid one."""
        return select_frame_period([self.sensors[index] for index in self.sensor_indices], requested_seconds, self.step)

    def compute_image_size(self, layer: Layer) -> int:
        """Return the number of bytes that count against `max_bytes`."""
        return compute_image_size(self.sensors, [layer], self.step, self.provenance)

    def create_size_error(self, required_bytes: int) -> KinetabError:
        """Return the error for a `max_bytes` below `required_bytes`, which is a result of `compute_image_size`."""
        if provenance := self.provenance:
            # The provenance records `max_bytes`, so its own length depends on the limit that the user tries next.
            model_bytes = required_bytes - len(encode_provenance(provenance))
            for required_bytes in count(model_bytes):
                next_provenance = replace(provenance, settings={**provenance.settings, "max_bytes": required_bytes})
                if model_bytes + len(encode_provenance(next_provenance)) <= required_bytes:
                    break
        limit = Parameter("max_bytes", self.max_bytes)
        return KinetabError(t"layer {self.name!r} requires at least {required_bytes} bytes, but the limit is {limit}")
