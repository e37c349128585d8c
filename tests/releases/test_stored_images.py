"""Images written by a release open and give the events that the release gave."""

import json
from pathlib import Path

import numpy as np
import pytest

import kinetab
from kinetab.streaming.recognizer import BlockRecognizer
from kinetab.translate.source import list_kernel_kinds
from kinetab_runtime.recognizer import Recognizer

IMAGES = sorted(Path(__file__).parent.glob("*/images/*.ktab"))


@pytest.mark.parametrize("path", IMAGES, ids=lambda path: f"{path.parts[-3]}/{path.stem}")
def test_stored_image_passes_self_test_and_gives_stored_events(path):
    model = kinetab.load(path)
    blocks = np.load(path.with_suffix(".npz"), allow_pickle=False)["blocks"]
    expected = json.loads(path.with_suffix(".json").read_text())
    assert Recognizer(model.read_image()).self_test()
    assert [list(record) for record in BlockRecognizer(model).recognise_blocks([blocks])] == expected != []


def test_stored_images_cover_every_released_stage_kind():
    released_kinds = {*list_kernel_kinds()} - {"readings", "repetitions"}
    assert {kind for path in IMAGES for kind in kinetab.load(path).stage_kinds} == released_kinds
