import contextlib
import io
import subprocess

import numpy as np
import pytest

from kinetab import KinetabError, Model
from kinetab.streaming.recognizer import BlockRecognizer
from kinetab.translate.source import list_kernel_kinds
from kinetab_runtime.checks import ImageError
from kinetab_runtime.image import read_image
from kinetab_runtime.recognizer import Recognizer
from tests.support.builds import BOARD_BUILDS, install_runtime, load_guarded_kernel
from tests.support.models import get_activity_model
from tests.support.mutation import generate_accepted_mutants, mutate_image, repair_header
from tests.support.reference_models import REFERENCE_MODEL_FACTORIES, get_reference_model
from tests.support.stress_inputs import generate_stress_blocks


def test_reference_models_cover_every_stage_kind(tmp_path_factory):
    used = {
        kind for name in REFERENCE_MODEL_FACTORIES for kind in get_reference_model(tmp_path_factory, name).stage_kinds
    }
    assert sorted({*used, "readings"}) == list_kernel_kinds()  # `readings` is the drivers' kernel, not a stage


def test_loader_rejects_bit_flip_in_any_byte():
    data = get_activity_model().data
    for offset in range(len(data)):
        with pytest.raises(ImageError):
            read_image(io.BytesIO(data[:offset] + bytes([data[offset] ^ 1 << offset % 8]) + data[offset + 1 :]))


def test_every_truncation_is_reported_as_truncated():
    data = get_activity_model().data
    for length in range(len(data)):
        with pytest.raises(KinetabError, match="truncated"):
            Model(data[:length])


def test_truncation_with_repaired_header_is_rejected():
    data = get_activity_model().data
    for length in range(20, len(data), 7):
        with pytest.raises(KinetabError, match="invalid"):
            Model(repair_header(data[:length]))


def test_later_format_asks_for_upgrade():
    data = get_activity_model().data
    with pytest.raises(KinetabError, match=r"format 3, .* reads formats up to 2; upgrade kinetab$"):
        Model(data[:4] + b"\3" + data[5:])


@pytest.mark.parametrize("name", REFERENCE_MODEL_FACTORIES)
def test_accepted_mutants_keep_every_kernel_in_bounds(tmp_path_factory, name):
    original = get_reference_model(tmp_path_factory, name)
    step_count = int(np.clip(1000 // original.image.block_words, 2, 12))
    accepted_count = 0
    for model in [
        original,
        *generate_accepted_mutants(original, np.random.default_rng(0), 12 if step_count < 4 else 60),
    ]:
        recognizer = BlockRecognizer(model)
        recognizer.runtime = Recognizer(model.read_image(), load_guarded_kernel)
        for record in recognizer.recognise_blocks([generate_stress_blocks(model, step_count, accepted_count)]):
            assert 0 <= record.label < len(model.layers[record.layer].labels)
        accepted_count += 1
    assert accepted_count > 2


LOAD_IMAGES_SCRIPT = """
import os
from kinetab_runtime.image import ImageError, read_image
from kinetab_runtime.recognizer import Recognizer
for name in sorted(os.listdir("images")):
    with open("images/" + name, "rb") as file:
        try:
            Recognizer(read_image(file)).self_test()
            print("runs")
        except ImageError:
            print("rejected")
"""


@pytest.mark.parametrize("build", BOARD_BUILDS)
def test_micropython_accepts_same_mutants_as_host(tmp_path, build):
    interpreter = install_runtime(tmp_path, get_activity_model().stage_kinds, build)
    (tmp_path / "images").mkdir()
    rng, expected = np.random.default_rng(1), []
    for index in range(200):
        data = mutate_image(get_activity_model(), rng)
        (tmp_path / "images" / f"{index:03}").write_bytes(data)
        expected.append("rejected")
        with contextlib.suppress(ImageError):
            read_image(io.BytesIO(data))
            expected[-1] = "runs"
    result = subprocess.run([interpreter, "-c", LOAD_IMAGES_SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.split() == expected, result.stderr
    assert set(expected) == {"runs", "rejected"}
