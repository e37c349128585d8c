"""The candidate features of a states layer, computed by the runtime's kernels."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import MISSING
from kinetab.errors import KinetabError, Parameter
from kinetab.frontend.base import run_front_ends, run_stage
from kinetab.frontend.summaries import build_summary_front_ends
from kinetab.frontend.windows import Feature, build_windows_stage
from kinetab.model.layers import Stage
from kinetab.training.task import LayerTask

MAX_COLUMNS = 2000
MAX_ASYMMETRY = 0.1  # the mean change of an invariant feature, from rounding, in standard deviations


class CandidateFeatures:
    """The features that a learner may select. Methods identify a feature by its index in `features`."""

    def __init__(self, task: LayerTask, period: Fraction) -> None:
        self.period = period
        self.front_ends = build_summary_front_ends(task.sensors, task.sensor_indices, period)
        self.column_names = [name for front_end in self.front_ends for name in front_end.names]
        if len(self.column_names) > MAX_COLUMNS:
            raise KinetabError(
                t"the channels give {len(self.column_names)} values per frame, but the limit is {MAX_COLUMNS}; "
                t"select fewer with {Parameter('channels')}"
            )
        offsets = accumulate((len(front_end.names) for front_end in self.front_ends), initial=0)
        self._column_ranges = [range(start, stop) for start, stop in pairwise(offsets)]
        self._set_features(
            feature
            for front_end, columns in zip(self.front_ends, self._column_ranges, strict=True)
            for feature in front_end.generate_features([*map(Feature.from_column, columns)])
        )

    def make_invariant(self, frames_by_reflection: Sequence[NDArray[np.int16]]) -> None:
        """Keep only features that reflections do not change, given the same frames under each reflection.

        A feature that only changes its sign is replaced by its absolute value. A sum of stumps cannot multiply signs,
        so it could learn nothing more from reflected copies, and this way its symmetry is exact.
        """
        indices = np.arange(len(frames_by_reflection[0]))
        original, *reflected = (
            self.compute_values(frames, indices).astype(np.float32) for frames in frames_by_reflection
        )
        is_present = original != MISSING
        tolerances = MAX_ASYMMETRY * np.ma.array(original, mask=~is_present).std(axis=0).filled(0)

        def is_unchanged(transform: Callable[[NDArray[np.float32]], NDArray[np.float32]]) -> NDArray[np.bool_]:
            errors = [
                (np.abs(transform(values) - transform(original)) * is_present).mean(axis=0) for values in reflected
            ]
            return np.asarray(np.max(errors, axis=0) <= tolerances)

        self._set_features(
            feature if is_even else feature.absolute()
            for feature, is_even, is_odd in zip(
                self.features, is_unchanged(np.positive), is_unchanged(np.abs), strict=True
            )
            if is_even or is_odd
        )

    def _set_features(self, features: Iterable[Feature]) -> None:
        self.features = list(dict.fromkeys(features))
        self._windows_stage, self._output_columns = build_windows_stage(self.features, len(self.column_names))

    def compute_frames(self, counts: Sequence[NDArray[np.int16]]) -> NDArray[np.int16]:
        """Return the front ends' output for one recording, given the counts of every sensor."""
        return run_front_ends(self.front_ends, counts)

    def compute_values(self, frames: NDArray[np.int16], frame_indices: NDArray[np.intp]) -> NDArray[np.int16]:
        """Return every feature at `frame_indices`, given all the `frames` of a recording."""
        return run_stage(self._windows_stage, frames)[frame_indices].take(self._output_columns, axis=1)

    def build_stages(
        self, feature_indices: Iterable[int], extra_features: Iterable[Feature] = ()
    ) -> tuple[list[Stage], list[int]]:
        """Return the stages that compute only the given features, and the output column of each feature."""
        features = [*(self.features[index] for index in feature_indices), *extra_features]
        used = {node.argument for each in features for node in each.iter_subexpressions() if node.operation is None}
        stages = [
            front_end.prune_stage([column - columns.start for column in used if column in columns])
            if front_end.prune_stage
            else front_end.stage
            for front_end, columns in zip(self.front_ends, self._column_ranges, strict=True)
        ]
        windows_stage, output_columns = build_windows_stage(features, len(self.column_names))
        return [*stages, windows_stage], output_columns

    def get_front_end_index(self, feature_index: int) -> int:
        column = next(self.features[feature_index].iter_subexpressions()).argument
        return bisect_right(self._column_ranges, column, key=lambda columns: columns.start) - 1

    def describe_feature(self, feature_index: int) -> str:
        return self.features[feature_index].format_expression(self.column_names, float(self.period))
