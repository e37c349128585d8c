"""How much each input channel and each feature matters to a model, measured on the report's data."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kinetab.compile.stumps import iterate_stump_features
from kinetab.contract import MISSING
from kinetab.data.conform import conform_recording
from kinetab.data.types import Recording
from kinetab.model.layers import Layer
from kinetab.model.model import Model
from kinetab.scoring.layers import LayerScore, score_counts
from kinetab.scoring.printing import MAIN_METRICS
from kinetab.tracing import compute_stage_outputs
from kinetab_runtime.kernels import stumps

MAX_CHANNELS = 32  # each costs one pass over the recordings
MAX_VALUES = 3_000_000  # from a larger data set, evenly spaced recordings are used
SHIFT_FRACTION = 0.382  # far from any simple ratio, so that a repeated protocol does not line up again

type _Counts = list[NDArray[np.int16]]  # by sensor


class ImportanceEstimator:
    def __init__(self, model: Model, recordings: Sequence[Recording]) -> None:
        value_count = sum(signal.values.size for recording in recordings for signal in recording.signals)
        self._model, self._recordings = model, recordings[:: 1 + value_count // MAX_VALUES]
        self._counts = [
            list(conform_recording(recording, model.sensors, allow_absent=len(model.sensors) > 1))
            for recording in self._recordings
        ]

    def _compute_main_metrics(self, counts: Sequence[_Counts]) -> list[float | None]:
        totals = [LayerScore(layer) for layer in self._model.layers]
        for recording, recording_counts in zip(self._recordings, counts, strict=True):
            score_counts(self._model, recording, recording_counts, totals, clips=False)
        return [total.summarise()[MAIN_METRICS[total.layer.kind][0]] for total in totals]

    def _shift_channel(self, sensor_index: int, column: int) -> list[_Counts]:
        """Return the counts with one channel rotated in time across all recordings."""
        joined = np.concatenate([counts[sensor_index] for counts in self._counts])
        joined[:, column] = np.roll(joined[:, column], round(SHIFT_FRACTION * len(joined)))
        parts = np.split(joined, np.cumsum([len(counts[sensor_index]) for counts in self._counts])[:-1])
        pairs = zip(self._counts, parts, strict=True)
        return [[*counts[:sensor_index], part, *counts[sensor_index + 1 :]] for counts, part in pairs]

    def estimate_channel_importance(self) -> dict[str, dict[str, float]]:
        """Return, by layer and channel, the fall in the layer's main metric when that channel is out of step."""
        importance: dict[str, dict[str, float]] = {layer.name: {} for layer in self._model.layers}
        sensors = self._model.sensors
        channels = [(index, *pair) for index, sensor in enumerate(sensors) for pair in enumerate(sensor.channels)]
        if not 1 < len(channels) <= MAX_CHANNELS:
            return importance
        baselines = self._compute_main_metrics(self._counts)
        for sensor_index, column, channel in channels:
            metrics = self._compute_main_metrics(self._shift_channel(sensor_index, column))
            for falls, baseline, metric in zip(importance.values(), baselines, metrics, strict=True):
                if baseline is not None and metric is not None:
                    falls[channel.name] = baseline - metric
        return importance

    def estimate_feature_importance(self, layer: Layer) -> dict[str, float]:
        """Return each feature's fraction of the variation in a CRF's scores over time. Other layers have no entry."""
        index = next((index for index, stage in enumerate(layer.stages) if stage.kind == "stumps"), None)
        if index is None:
            return {}
        stage = layer.stages[index]
        rows = np.vstack([compute_stage_outputs(self._model, layer, counts)[-2] for counts in self._counts])
        table = np.frombuffer(stage.data, np.uint8)[: -stumps.PADDING_BYTES].reshape(
            -1, stage.get_word(stumps.CLASS_COUNT)
        )
        scores = table - table.mean(axis=1, keepdims=True)
        deviations, first_row = [], 1
        for column, thresholds in iterate_stump_features(stage):
            selected = np.where(rows[:, column] == MISSING, 0, first_row + np.searchsorted(thresholds, rows[:, column]))
            deviations.append(float(np.sqrt(scores[selected].var(axis=0).sum())) if len(rows) else 0.0)
            first_row += len(thresholds) + 1
        names = map(str, layer.notes.get("reasons", ()))
        return {name: value / (sum(deviations) or 1) for name, value in zip(names, deviations, strict=False)}
