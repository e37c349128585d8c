import re

import numpy as np
import pytest

import kinetab
from kinetab import DataSet, KinetabError
from kinetab.model.provenance import compute_dataset_hash
from tests.support.models import make_activity_dataset, make_activity_recording, transform_values, write_dataset

DATASET = make_activity_dataset(range(2))
ONE_LAYER = {"layers": {"states": {}}}


@pytest.mark.parametrize(
    ("name", "value"), [("max_bytes", 0), ("max_bytes", True), ("max_delay", float("inf")), ("seed", -1), ("seed", 0.5)]
)
@pytest.mark.parametrize(
    ("train", "arguments"), [(kinetab.train, ()), (kinetab.train_layers, (ONE_LAYER,)), (kinetab.search, ())]
)
def test_invalid_option_is_reported_with_its_name_and_value(train, arguments, name, value):
    with pytest.raises(KinetabError) as error:
        train(DATASET, *arguments, **{name: value})
    assert (error.value.parameter, error.value.value) == (name, value)


def test_provenance_records_the_given_settings_and_the_data():
    model = kinetab.train(DATASET, "hmm", max_bytes="2k", seed=np.int64(3), states=np.int64(1), components=None)
    assert model.provenance.settings == {"method": "hmm", "max_bytes": 2000, "states": 1, "seed": 3}
    assert model.provenance.data_hash == compute_dataset_hash(DATASET)


def test_size_in_the_error_is_sufficient():
    with pytest.raises(KinetabError) as error:
        kinetab.train(DATASET, max_bytes=9)
    required_bytes = int(re.search(r"at least (\d+) bytes", str(error.value))[1])
    assert len(kinetab.train(DATASET, max_bytes=required_bytes).data) <= required_bytes


def test_unlabelled_recordings_set_the_scale_in_neither_train_nor_train_layers():
    unlabelled = transform_values(make_activity_recording(5), lambda values: 100 * values)
    extended = DataSet((*DATASET.recordings, kinetab.Recording("unlabelled", unlabelled.signals)))
    expected_sensors = kinetab.train(DATASET, max_bytes=900).sensors
    assert kinetab.train(extended, max_bytes=900).sensors == expected_sensors
    assert kinetab.train_layers(extended, ONE_LAYER, max_bytes=900).sensors == expected_sensors


def test_single_background_label_is_not_split_into_characters():
    with pytest.raises(KinetabError, match="unknown background label 'idle'"):
        kinetab.train(DATASET, "dtw", background="idle")


def test_path_or_recording_is_accepted_as_a_data_set(tmp_path):
    directory = write_dataset(DATASET, tmp_path)
    assert kinetab.train(directory, max_bytes=900) == kinetab.train(kinetab.load_dataset(directory), max_bytes=900)
    assert kinetab.train_layers(DATASET.recordings[0], ONE_LAYER, max_bytes=900).layers[0].name == "states"
    with pytest.raises(KinetabError):
        kinetab.train(42)
