"""Compares the streaming DTW kernel with a brute-force enumeration of all paths."""

from collections import defaultdict
from copy import replace
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

from kinetab.compile.dtw import INPUT_UNIT, DtwDecisionConfig, DtwInputScaling, build_dtw_stage
from kinetab.compile.image import compile_image
from kinetab.contract import MISSING, Channel, Sensor
from kinetab.learn.dtw.refinement import ERROR_COST, TemplateBank
from kinetab.learn.dtw.templates import DtwTemplate, build_templates
from kinetab.model.layers import Layer, Stage
from kinetab.model.model import Model
from kinetab.streaming.recognizer import BlockRecognizer, recognise_counts
from kinetab_runtime.kernels import dtw
from kinetab_runtime.layout import CLOCK_MASK, NOW, OWN
from tests.support.builds import assert_builds_agree, run_guarded_build

UNIT_COUNTS = 640  # counts for an input of 1.0


def build_model(templates, min_wait=3, max_wait=12, step=1, beam=4, modify_stage=lambda stage: stage):
    """Return a model whose samples, one per second, are the kernel's frames."""
    columns = templates[0].weights.shape[1]
    width = columns + len(templates[0].context_weights) - 1
    inputs = DtwInputScaling(np.arange(width), columns, np.zeros(width), np.full(width, UNIT_COUNTS))
    stage = modify_stage(
        build_dtw_stage(templates, inputs, DtwDecisionConfig(min_wait, max_wait, 0.1, (), False, beam=beam), 1)
    )
    sensor = Sensor(
        "frames", "values", Fraction(1), tuple(Channel(f"c{index}", "", 0.0, 1.0) for index in range(width))
    )
    layer = Layer("g", "gestures", ("a", "b", "c"), Fraction(1), (Stage("values", sensor=0), stage))
    return Model(compile_image([sensor], [layer], Fraction(step)))


def list_paths(length, frames):
    """Return every valid sequence of one cell per frame that ends in the last cell."""
    paths = [[cell] for cell in (0, 1)]
    for _ in range(frames - 1):
        paths = [[*p, p[-1] + move] for p in paths for move in (0, 1, 2) if move or p[-2:] != [p[-1]] * 2]
        paths = [path for path in paths if path[-1] < length]
    return [path for path in paths if path[-1] == length - 1]


def find_best_match(gains):
    """Return the best path's (gain, first frame, stop frame), given the gain of every frame in every cell."""
    frames, length = gains.shape
    return max(
        (gains[np.arange(first, stop), path].sum(), first, stop)
        for first in range(frames)
        for stop in range(first + 1, frames + 1)
        for path in list_paths(length, stop - first)
    )


def generate_case(seed, columns, contexts):
    rng = np.random.default_rng(seed)
    template = DtwTemplate(0, rng.normal(size=(6, columns)), rng.normal(0, 0.2, 6), rng.normal(0, 0.2, contexts + 1))
    values = rng.integers(-50, 51, (11, columns + contexts)) / INPUT_UNIT
    contexts_and_energy = np.c_[values[:, columns:], np.square(values[:, :columns]).sum(axis=1)]
    gains = (
        values[:, :columns] @ template.weights.T
        + template.biases
        + (contexts_and_energy @ template.context_weights)[:, None]
    )
    return template, values, np.c_[values[:, :columns], contexts_and_energy, np.ones(11)].astype(np.float32), gains


@pytest.mark.parametrize(("columns", "contexts"), [(3, 4), (3, 0), (1, 2), (7, 1)])
@pytest.mark.parametrize("seed", range(4))
def test_kernel_and_learner_find_the_best_path(seed, columns, contexts):
    template, values, frames, gains = generate_case(seed, columns, contexts)
    expected = find_best_match(gains)[0]
    # With a threshold that no competitor can pass, the loss is that of the reference match alone.
    bank = TemplateBank([replace(template, threshold=100)], np.ones((1, columns + contexts)))
    loss = bank.compute_gradient(frames, np.array([[0, 11, 0]]), np.zeros(11))[0]
    assert ERROR_COST + 100 - loss == pytest.approx(expected, abs=1e-3)
    model = build_model([template], min_wait=99, max_wait=99, beam=0)
    recognizer = BlockRecognizer(model)
    list(recognizer.feed_blocks([np.rint(values * UNIT_COUNTS).astype(np.int16)]))
    counts_per_unit = model.layers[0].stages[-1].words[dtw.HALF_SCORE_MARGIN - OWN] / 2
    assert recognizer.runtime.calls[-1][3][dtw.CLIP_MARGIN] / counts_per_unit == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize("signs", [[[1, 1, 1]], [[1, 1, 1], [-1, 1, -1]]])
def test_learner_gradient_matches_finite_differences(signs):
    cases = [generate_case(seed, 3, 0) for seed in range(3)]
    bank = TemplateBank([replace(case[0], label=label) for label, case in enumerate(cases)], np.array(signs))
    frames, spans = np.vstack([case[2] for case in cases]), np.array([[2, 12, 1], [15, 30, 0]])
    loss, gradient, threshold_gradient = bank.compute_gradient(frames, spans, np.zeros(33))
    assert np.abs(gradient).sum() > 10
    for parameters, expected in ((bank.weights[:, :3], gradient[:, :3]), (bank.thresholds, threshold_gradient)):
        for index in np.ndindex(parameters.shape):
            parameters[index] += 2e-3
            change = bank.compute_gradient(frames, spans, np.zeros(33))[0] - loss
            assert change / 2e-3 == pytest.approx(expected[index], abs=0.02)
            parameters[index] -= 2e-3


@pytest.mark.parametrize("seed", range(6))
def test_kernel_emits_the_best_sequence_of_matches(seed):
    cases = [generate_case(3 * seed + index, 3, 0) for index in range(3)]
    templates = [replace(case[0], label=label, threshold=1) for label, case in enumerate(cases)]
    values = np.vstack([case[1] for case in cases])[:20]
    matches = defaultdict(list)
    for template in templates:
        gains = values @ template.weights.T + template.biases
        gains += template.context_weights * np.square(values).sum(axis=1, keepdims=True)
        for length in range(1, 13):
            paths = np.array(list_paths(6, length)).reshape(-1, length).astype(int)
            for start in range(21 - length if len(paths) else 0):
                margin = gains[np.arange(start, start + length), paths].sum(axis=1).max() - 1
                matches[start + length].append((margin, ("abc"[template.label], start, start + length)))
    totals = [0]
    for stop in range(1, 21):
        totals.append(max([totals[-1], *(totals[match[1]] + margin for margin, match in matches[stop])]))
    model = build_model(templates, min_wait=99, max_wait=99)
    events = recognise_counts(model, [np.rint(values * UNIT_COUNTS).astype(np.int16)])
    margins = {match: margin for ending in matches.values() for margin, match in ending}
    assert all(first.end <= second.start for first, second in pairwise(events))
    assert sum(margins[event.label, event.start, event.end] for event in events) == pytest.approx(totals[-1], abs=0.2)


def make_trajectory(label, frames=12):
    phase = np.linspace(0, 2 * np.pi, frames)
    shape = 0.8 * np.c_[np.sin(phase), 0 * phase, 0 * phase]
    return {"a": shape, "b": shape[:, ::-1], "c": np.r_[shape, shape[:, [1, 0, 2]]], ".": 0 * shape}[label]


def build_spotter_model(**options):
    templates, _ = build_templates([[make_trajectory(label)] for label in "abc"], 0)
    return build_model([DtwTemplate(t.label, t.weights, t.biases, t.context_weights, 6) for t in templates], **options)


def make_counts(labels, frames=12):
    return np.rint(np.concatenate([make_trajectory(label, frames) for label in labels]) * UNIT_COUNTS).astype(np.int16)


def recognise_labels(model, counts):
    return "".join(row.label for row in recognise_counts(model, [counts]))


@pytest.mark.parametrize("frames", [7, 12, 22])
def test_each_gesture_is_reported_once_with_its_start_and_end_at_any_speed(frames):
    rows = recognise_counts(build_spotter_model(), [make_counts(".a.b..a.", frames)])
    assert [row.label for row in rows] == ["a", "b", "a"]
    np.testing.assert_allclose(
        [(row.start, row.end) for row in rows], frames * np.array([(1, 2), (3, 4), (6, 7)]), atol=2
    )


@pytest.mark.parametrize("min_wait", [1, 3, 40])
def test_consecutive_gestures_are_all_reported(min_wait):
    assert recognise_labels(build_spotter_model(min_wait=min_wait, max_wait=40), make_counts("bbabaa")) == "bbabaa"


def test_prefix_match_waits_at_most_max_wait_frames():
    assert recognise_labels(build_spotter_model(), make_counts(".c.")) == "c"
    assert recognise_labels(build_spotter_model(max_wait=3), make_counts(".c.")) == "a"


def test_long_gesture_outscores_the_sequence_of_its_parts():
    parts = [make_trajectory(label) for label in "aba"]
    templates, _ = build_templates([[parts[0]], [parts[1]], [np.vstack(parts)]], 0)
    model = build_model([replace(each, threshold=16 if each.label == 2 else 6) for each in templates], max_wait=40)
    assert recognise_labels(model, make_counts(".aba.ab.ba.")) == "cabba"


def test_no_match_spans_missing_frames():
    counts = make_counts(".b.")
    assert recognise_labels(build_spotter_model(), np.insert(counts, 18, MISSING, axis=0)) == ""
    assert recognise_labels(build_spotter_model(), np.insert(counts, 24, MISSING, axis=0)) == "b"


def test_clip_shorter_than_any_template_gets_a_clip_label():
    recognizer = BlockRecognizer(model := build_spotter_model())
    assert recognise_counts(model, [make_counts("b")[:4]], recognizer=recognizer) == []
    assert recognizer.get_clip_label(0) == 1


def test_matches_are_unchanged_when_the_clock_and_the_stamp_wrap():
    recognizer = BlockRecognizer(build_spotter_model())
    recognizer.runtime.bus[NOW] = CLOCK_MASK - 500
    records = list(recognizer.feed_blocks([make_counts(".b" * 100 + ".")]))
    assert len(records) == 100
    assert len({((record.end - record.start) & CLOCK_MASK, record.score) for record in records}) == 1


@pytest.mark.parametrize("columns", [3, 6, 48])
@pytest.mark.parametrize(("byte", "beam"), [(0, 4), (255, 4), (255, 0)])
def test_extreme_tables_and_frames_do_not_overflow(columns, byte, beam):
    template = DtwTemplate(
        0, np.ones((dtw.MAX_LENGTH, columns)), np.ones(dtw.MAX_LENGTH), np.full(5, byte - 99.0) * 1e3
    )
    model = build_model(
        [template], beam=beam, modify_stage=lambda stage: Stage("dtw", stage.words, bytes([byte]) * len(stage.data))
    )
    counts = np.repeat([32767, -32767, 32767], 140)[:, None] * np.ones(columns + 4, int)
    assert run_guarded_build(model, [counts.astype(np.int16)]) == list(
        BlockRecognizer(model).recognise_blocks([counts.astype(np.int16)])
    )


def test_all_builds_agree_on_any_number_of_columns(tmp_path):
    template = generate_case(0, 7, 2)[0]
    counts = np.random.default_rng(0).integers(-UNIT_COUNTS, UNIT_COUNTS, (300, 9)).astype(np.int16)
    counts[100] = MISSING
    assert assert_builds_agree(build_model([template], step=4), [counts], tmp_path)
