"""The parts of image format 2: model id, provenance, self-test and migration."""

import json
from dataclasses import replace

import numpy as np
import pytest

from kinetab import DataSet, KinetabError, Model
from kinetab.cli.main import main
from kinetab.compile.image import compile_image, compute_image_size
from kinetab.model import migration
from kinetab.model.provenance import compute_dataset_hash, create_provenance
from kinetab_runtime.image import FORMAT_VERSION, HEADER_BYTES
from kinetab_runtime.recognizer import Recognizer, load_kernel
from tests.support import ROOT
from tests.support.models import get_activity_model, make_activity_dataset
from tests.support.mutation import repair_header
from tests.support.reference_models import get_reference_model

FORMAT_1_IMAGE = (ROOT / "tests/releases/0.1.0/images/crf.ktab").read_bytes()


def test_inspect_shows_model_id_and_provenance(tmp_path, capsys):
    original, dataset = get_activity_model(), make_activity_dataset()
    provenance = create_provenance(dataset, {"method": "crf", "background": ["é"]})
    model = Model(compile_image(original.sensors, original.layers, provenance=provenance))
    assert model.provenance == provenance
    assert len(model.data) == compute_image_size(original.sensors, original.layers, provenance=provenance)
    assert model.id != original.id
    model.save(tmp_path / "model.ktab")
    assert main(["inspect", str(tmp_path / "model.ktab")]) == 0
    output = capsys.readouterr().out
    assert all(text in output for text in (model.id, provenance.version, provenance.data_hash, 'method="crf"'))
    assert main(["inspect", str(tmp_path / "model.ktab"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["provenance"]["settings"] == provenance.settings


def test_dataset_hash_covers_samples_and_labels_but_not_names_or_order():
    first, *others = make_activity_dataset().recordings
    (signal,) = first.signals
    values = signal.values.copy()
    values[7, 1] += 1e-3

    def hash_with(recording):
        return compute_dataset_hash(DataSet((*others, recording)))

    assert hash_with(replace(first, name="renamed")) == compute_dataset_hash(make_activity_dataset())
    assert hash_with(replace(first, signals=(replace(signal, values=values),))) != hash_with(first)
    assert hash_with(replace(first, spans=first.spans[1:])) != hash_with(first)


@pytest.mark.parametrize("name", ["crf", "dtw", "gesture-hmm"])
def test_self_test_fails_when_front_end_output_is_wrong(tmp_path_factory, name):
    model = get_reference_model(tmp_path_factory, name)

    def load_faulty_kernel(kind):
        def run_faulty(table, data, state, work, source, target, bus, count):
            row_count = load_kernel(kind)(table, data, state, work, source, target, bus, count)
            np.asarray(target)[:] //= 64
            return row_count

        return run_faulty if kind == model.layers[0].stages[0].kind else load_kernel(kind)

    assert not Recognizer(model.read_image(), load_faulty_kernel).self_test()


def test_self_test_does_not_depend_on_kernel_memory_or_earlier_input():
    image = get_activity_model().read_image()
    for stage in image.layers[0].stages:
        stage.state_words += 3
        stage.work_words += 5
    recognizer = Recognizer(image)
    for value in range(20):
        np.asarray(recognizer.block)[:] = 999 * value
        recognizer.step()
    assert recognizer.self_test()


def test_migration_ignores_format_1_self_test_and_ram_size():
    modified = FORMAT_1_IMAGE[:HEADER_BYTES] + bytes(10) + FORMAT_1_IMAGE[HEADER_BYTES + 10 :]
    model = Model(repair_header(modified))
    assert model.data == Model(FORMAT_1_IMAGE).data == Model(model.data).data
    assert (migration.read_format_version(model.data), model.provenance) == (FORMAT_VERSION, None)


def test_migration_applies_stage_upgrade(monkeypatch):
    expected = Model(FORMAT_1_IMAGE).layers[0].stages[-1]
    expected.words[3] += 1
    monkeypatch.setitem(migration.FORMAT_1_STAGE_UPGRADES, "chain", lambda _stage, _layer: expected)
    model = Model(FORMAT_1_IMAGE)
    assert np.array_equal(model.layers[0].stages[-1].words, expected.words)
    assert Recognizer(model.read_image()).self_test()


def test_corrupt_format_1_image_raises_only_kinetab_error():
    rng, rejected_count = np.random.default_rng(0), 0
    for offset in range(HEADER_BYTES, len(FORMAT_1_IMAGE)):
        data = bytearray(FORMAT_1_IMAGE)
        data[offset] ^= int(rng.integers(1, 256))
        with pytest.raises(KinetabError, match="checksum"):
            Model(bytes(data))
        try:
            Model(repair_header(data))
        except KinetabError:
            rejected_count += 1
    assert rejected_count > 100
