"""Teaching a running recogniser, and the store that persists it."""

import io
import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import kinetab
from kinetab import DataSet, KinetabError, teaching
from kinetab.data.conform import conform_recording
from kinetab.streaming.blocks import assemble_blocks
from kinetab.streaming.recognizer import BlockRecognizer
from kinetab_runtime import teach_store
from kinetab_runtime.teach import forget, restore, teach
from tests.support.builds import BOARD_BUILDS, install_runtime
from tests.support.gestures import (
    DEFAULT_LABELS,
    GRAVITY,
    RATE,
    get_dtw_model,
    make_dataset,
    make_gesture_dataset,
    make_takes,
    score_gestures,
)

ALL_LABELS = (*DEFAULT_LABELS, "lift", "loop")
STREAM = make_gesture_dataset(2, repeats=3, labels=ALL_LABELS)


def make_take_counts(label, seed=0):
    return teaching.quantise_takes(get_dtw_model(), label, make_takes(label, seed=seed))


def make_blocks(model):
    return list(assemble_blocks(model, conform_recording(STREAM.recordings[0], model.sensors)))


def recognise_labels(recognizer):
    labels = recognizer.runtime.image.layers[0].labels
    return [labels[record.label] for record in recognizer.recognise_blocks(make_blocks(get_dtw_model()))]


def restore_recognizer(directory):
    recognizer = BlockRecognizer(get_dtw_model())
    assert restore(recognizer.runtime, str(directory)) == []
    return recognizer


def read_store(directory):
    with open(teach_store.find_store_path(str(directory)), "rb") as file:
        return file.read()


@pytest.fixture
def taught_recognizer(tmp_path):
    recognizer = BlockRecognizer(get_dtw_model())
    for label in ("lift", "loop"):
        teach(recognizer.runtime, str(tmp_path), label, make_take_counts(label))
    return recognizer


def test_taught_gestures_are_recognised_immediately_and_after_restart(taught_recognizer, tmp_path):
    assert (
        recognise_labels(taught_recognizer)
        == recognise_labels(restore_recognizer(tmp_path))
        == [span.label for span in STREAM.recordings[0].spans]
    )


def test_teach_replaces_takes_and_forget_restores_model(taught_recognizer, tmp_path):
    teach(taught_recognizer.runtime, str(tmp_path), "lift", make_take_counts("lift", 1)[:1])
    assert [(gesture.label, len(gesture.sensors[0].takes)) for gesture in teach_store.load_gestures(str(tmp_path))] == [
        ("loop", 3),
        ("lift", 1),
    ]
    for label in ("lift", "loop"):
        forget(taught_recognizer.runtime, str(tmp_path), label)
    assert taught_recognizer.runtime.self_test()
    assert taught_recognizer.runtime.image.ram_bytes == get_dtw_model().ram_bytes
    assert restore_recognizer(tmp_path).runtime.image.layers[0].labels == list(DEFAULT_LABELS)


def test_store_converts_to_dataset_and_equivalent_model(taught_recognizer, tmp_path):
    recordings = teaching.taught_dataset(read_store(tmp_path)).recordings
    assert [recording.spans[0].label for recording in recordings] == ["lift"] * 3 + ["loop"] * 3
    np.testing.assert_allclose(recordings[0].signals[0].values, make_takes("lift")[0], atol=1e-3)
    model = teaching.with_taught(get_dtw_model(), read_store(tmp_path))
    assert list(BlockRecognizer(model).recognise_blocks(make_blocks(model))) == list(
        taught_recognizer.recognise_blocks(make_blocks(model))
    )


def test_taught_gestures_transfer_to_model_with_other_scale_rate_and_speed(taught_recognizer, tmp_path):
    recording = make_gesture_dataset(5, amplitude=1.4, speed=0.8, labels=("left", "shake")).recordings[0]
    halved = make_dataset(recording.signals[0].values[::2], recording.spans, RATE / 2)
    model = teaching.with_taught(kinetab.train(halved, "dtw", templates=2), read_store(tmp_path))
    scores = score_gestures(model, STREAM)["by_label"]
    assert (scores["lift"]["f1"], scores["loop"]["f1"]) == (1, 1)


def test_model_with_other_units_leaves_gestures_unused_in_store(taught_recognizer, tmp_path):
    recording = make_gesture_dataset(0).recordings[0]
    other = DataSet((replace(recording, signals=(replace(recording.signals[0], units=("deg/s",) * 3),)),))
    assert restore(BlockRecognizer(kinetab.train(other, "dtw", templates=1)).runtime, str(tmp_path)) == ["lift", "loop"]
    assert "lift" in recognise_labels(restore_recognizer(tmp_path))


def test_truncated_or_corrupt_store_falls_back_to_previous_generation(taught_recognizer, tmp_path):
    store, path = read_store(tmp_path), teach_store.find_store_path(str(tmp_path))
    for offset in range(len(store)):
        assert not teach_store.read_generation(io.BytesIO(store[:offset]))
        assert not teach_store.read_generation(
            io.BytesIO(store[:offset] + bytes([store[offset] ^ 1]) + store[offset + 1 :])
        )
    with open(path, "wb") as file:
        file.write(store[:-1])
    recognizer = restore_recognizer(tmp_path)
    assert recognizer.runtime.image.layers[0].labels == [*DEFAULT_LABELS, "lift"]
    teach(recognizer.runtime, str(tmp_path), "loop", make_take_counts("loop"))
    assert read_store(tmp_path) == store
    with pytest.raises(KinetabError, match="damaged"):
        teaching.taught_dataset(store[:-1])


@pytest.mark.parametrize(
    ("takes", "message"),
    [
        ([], "'odd' has 0 takes"),
        ([[]], "take 1 of 'odd' is too short"),
        ([[0, 0, 9000] * 80], "take 1 of 'odd' .* no movement"),
        ([[-32768] * 240], "take 1 of 'odd' is too short"),
        ([[1, 2]], "take 1 of 'odd' has 2 counts"),
        ([[0.5, float("nan"), 1]], "take 1 of 'odd' is not all 16-bit"),
        ([np.random.default_rng(0).integers(-9000, 9000, 9000).tolist()], "take 1 of 'odd' lasts more"),
    ],
)
def test_invalid_take_is_rejected_and_changes_nothing(taught_recognizer, tmp_path, takes, message):
    before = read_store(tmp_path), recognise_labels(taught_recognizer)
    with pytest.raises(ValueError, match=message):
        teach(taught_recognizer.runtime, str(tmp_path), "odd", takes)
    assert (read_store(tmp_path), recognise_labels(taught_recognizer)) == before


def test_take_classified_as_another_gesture_is_rejected(taught_recognizer, tmp_path):
    with pytest.raises(ValueError, match="take 1 of 'odd' is too like 'lift'"):
        teach(taught_recognizer.runtime, str(tmp_path), "odd", make_take_counts("lift"))


def test_unwritable_store_changes_nothing(taught_recognizer, tmp_path):
    before = recognise_labels(taught_recognizer)
    with pytest.raises(FileNotFoundError):
        teach(taught_recognizer.runtime, str(tmp_path / "absent"), "lift", make_take_counts("lift"))
    assert recognise_labels(taught_recognizer) == before


def test_host_teaches_from_readings():
    model = teaching.teach(get_dtw_model(), "lift", make_takes("lift"))
    assert score_gestures(model, make_gesture_dataset(3, labels=(*DEFAULT_LABELS, "lift")))["f1"] == 1
    with pytest.raises(KinetabError, match="take 1 of 'odd' holds NaN"):
        teaching.teach(get_dtw_model(), "odd", [[GRAVITY * np.nan]])


DRIVER = """
import json, sys
from kinetab_runtime import teach
from kinetab_runtime.image import read_image
from kinetab_runtime.recognizer import Recognizer
recognizer = Recognizer(read_image(open("model.ktab", "rb")))
teach.restore(recognizer, ".")
for label, takes in json.load(sys.stdin):
    teach.teach(recognizer, ".", label, takes)
blocks = open("blocks", "rb")
while blocks.readinto(recognizer.block):
    for index in range(recognizer.step()):
        print([recognizer.event(index, field) for field in range(8)])
"""


@pytest.mark.parametrize("build", BOARD_BUILDS)
def test_micropython_teaches_stores_and_restores_like_host(taught_recognizer, tmp_path, build):
    board = tmp_path / "board"
    interpreter = install_runtime(board, get_dtw_model().stage_kinds, build)
    get_dtw_model().save(board / "model.ktab")
    (board / "blocks").write_bytes(b"".join(batch.tobytes() for batch in make_blocks(get_dtw_model())))
    expected = [list(record[:8]) for record in taught_recognizer.feed_blocks(make_blocks(get_dtw_model()))]
    for gestures in ([(label, make_take_counts(label)) for label in ("lift", "loop")], []):
        result = subprocess.run(
            [interpreter, "-c", DRIVER], cwd=board, input=json.dumps(gestures), capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        assert list(map(json.loads, result.stdout.splitlines())) == expected
    assert read_store(board) == read_store(tmp_path)
