import pytest

from kinetab.cli.main import main
from kinetab.data import DataSet, load_dataset
from kinetab.demo import SHOULDER_WATCH
from kinetab.training.trainer import train


@pytest.fixture(scope="session")
def watch_recording_path():
    return SHOULDER_WATCH / "other" / "s07_left.csv.gz"


@pytest.fixture(scope="session")
def watch_model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "watch.ktab"
    dataset = load_dataset(SHOULDER_WATCH / "train", units="g")
    train(DataSet(dataset.recordings[:2]), max_bytes=2500).save(path)
    return path


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    """A function that runs a command in an empty directory, and returns its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return run_command
