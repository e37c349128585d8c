import itertools
from fractions import Fraction

import numpy as np
import pytest

from kinetab.compile.chain import build_coupled_stage, combine_transitions
from kinetab.compile.image import compile_image
from kinetab.contract import MISSING, Channel, Sensor
from kinetab.model.layers import Layer, Stage
from kinetab.model.model import Model
from kinetab.streaming.recognizer import recognise_counts
from tests.support.builds import assert_builds_agree, run_guarded_build

CLASSES = (2, 3)
SCALES = (4, 4 / 3)


class CoupledLayers:
    """Two coupled layers whose samples, one per second, are their scores and a reason."""

    def __init__(self, seed, frames):
        rng = np.random.default_rng(seed)
        self.lower, self.upper, self.link = (rng.integers(-2000, 0, shape) for shape in ((2, 2), (3, 3), CLASSES))
        self.rows = [4 * rng.integers(-700, 700, (frames, count + 1), np.int16) for count in CLASSES]
        self.default_scores = [4 * rng.integers(-700, 700, count, np.int16) for count in CLASSES]

    def build_model(self, lag, delay=0, step=1, order=(0, 1)):
        transitions = combine_transitions(self.lower, self.upper, self.link)
        decoders = (
            Stage("relay"),
            build_coupled_stage(self.link, transitions, SCALES, self.default_scores, lag, delay),
        )
        channels = [
            tuple(Channel(f"{index}{k}", "", 0.0, 1.0) for k in range(CLASSES[index] + 1)) for index in range(2)
        ]
        sensors = [Sensor(str(index), "values", Fraction(1), channels[index]) for index in range(2)]
        layers = [
            Layer(
                str(index),
                "states",
                tuple("012"[: CLASSES[index]]),
                Fraction(1),
                (Stage("values", sensor=index), decoders[index]),
            )
            for index in order
        ]
        return Model(compile_image(sensors, layers, Fraction(step)))

    def find_best_paths(self, frames):
        scores = [
            np.where(rows[frames, :1] == MISSING, default_scores, rows[frames, :-1]) / scale
            for rows, default_scores, scale in zip(self.rows, self.default_scores, SCALES, strict=True)
        ]
        times = np.arange(len(scores[0]))
        lower, upper = (np.array([*itertools.product(range(count), repeat=len(times))]) for count in CLASSES)
        lower_totals, upper_totals = (
            layer_scores[times, paths].sum(axis=1) + table[paths[:, :-1], paths[:, 1:]].sum(axis=1)
            for layer_scores, paths, table in zip(scores, (lower, upper), (self.lower, self.upper), strict=True)
        )
        totals = lower_totals[:, None] + upper_totals + self.link[lower[:, None], upper].sum(axis=2)
        first, second = np.unravel_index(totals.argmax(), totals.shape)
        return np.column_stack([lower[first], upper[second]]).tolist()

    def decode_labels(self, **options):
        labels = np.full((len(self.rows[0]), 2), -1)
        for row in recognise_counts(self.build_model(**options), self.rows):
            labels[int(row.start) : int(row.end), int(row.layer)] = int(row.label)
        return labels.tolist()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("lag", "step"), [(0, 1), (2, 3), (9, 2)])
def test_each_frame_gets_the_labels_of_the_best_path_pair_within_the_lag(seed, lag, step):
    pair = CoupledLayers(seed, 6)
    assert pair.decode_labels(lag=lag, step=step) == [
        pair.find_best_paths(slice(index + lag + 1))[index] for index in range(6)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_labels_continue_while_either_layer_has_scores(seed):
    pair = CoupledLayers(seed, 10)
    pair.rows[0][2:6] = pair.rows[1][4:8] = MISSING
    assert pair.decode_labels(lag=9) == [
        *pair.find_best_paths(slice(4)),
        [-1, -1],
        [-1, -1],
        *pair.find_best_paths(slice(6, 10)),
    ]


def test_all_builds_agree_and_each_layer_reports_its_own_reason(tmp_path):
    pair = CoupledLayers(2, 300)
    pair.rows[0][:, -1], pair.rows[1][:, -1] = 7, 8
    pair.rows[0][40:50] = pair.rows[1][45:55] = MISSING
    pair.rows[0][100:104, :2], pair.rows[1][102:106, :3] = 32767, -32767
    records = assert_builds_agree(pair.build_model(lag=3, delay=1, step=4), pair.rows, tmp_path)
    assert len(records) > 200
    assert {(record.layer, record.reason) for record in records if record.reason > 0} == {(0, 7), (1, 8)}


def test_decoder_emits_nothing_without_a_matching_relay_stage():
    pair = CoupledLayers(0, 20)
    records = run_guarded_build(pair.build_model(lag=1, order=(0, 1, 1)), pair.rows)
    assert {record.layer for record in records} == {0, 1}
