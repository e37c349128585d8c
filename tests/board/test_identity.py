"""A model trained on hapt gives the same events on every build."""

import pytest

from kinetab.cli.main import main
from kinetab.link import connect
from kinetab.model.model import load
from kinetab.streaming.blocks import assemble_blocks
from tests.support.boards import require_emulator, start_emulator
from tests.support.builds import run_host_build, run_micropython_build
from tools.bench.datasets.hapt import concatenate_steps, load_hapt_counts, train_hapt_model
from tools.board.cost import measure_cost
from tools.board.pico import start_pico
from tools.faults.soak import run_soak_test


@pytest.fixture(scope="module")
def model_path(real_data, tmp_path_factory, worker_id):
    """Trained once for all of the run's workers."""
    fcntl = pytest.importorskip("fcntl")
    directory = tmp_path_factory.getbasetemp()
    path = (directory if worker_id == "master" else directory.parent) / "hapt.ktab"
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            train_hapt_model(real_data).save(path)
    return path


@pytest.fixture(scope="module")
def model(model_path):
    return load(model_path)


@pytest.fixture(scope="module")
def recordings(real_data, model):
    counts = load_hapt_counts(real_data, model)
    assert sum(len(each[0]) for each in counts) > 150_000
    return counts


@pytest.mark.parametrize(("build", "count"), [("native", 3), ("viper", 2), ("plain", 1)])
def test_the_board_gives_the_hosts_events_over_its_serial_port(model, recordings, build, count):
    with start_emulator() as port:
        with connect(port, None if build == "native" else build) as board:
            assert board.flash(model).build == build
        with connect(port) as board:
            assert board.perform_handshake().build == build
            for counts in recordings[:count]:
                expected = run_host_build(model, counts)
                assert len(expected) > 20
                assert list(board.recognise_stream(model, assemble_blocks(model, counts))) == expected


def test_the_rp2_port_gives_the_hosts_events_over_usb(model, recordings):
    require_emulator()
    counts = [rows[:6000] for rows in recordings[0]]
    expected = run_host_build(model, counts)
    assert len(expected) > 5
    with start_pico() as pico, connect(pico.port) as board:
        assert board.flash(model).build == "native"
        assert list(board.recognise_stream(model, assemble_blocks(model, counts))) == expected


def test_the_plain_build_gives_the_hosts_events_on_the_current_micropython(model, recordings, tmp_path):
    for counts in recordings:
        assert run_micropython_build(model, counts, "plain", tmp_path) == run_host_build(model, counts)


def test_run_prints_the_same_rows_with_and_without_a_port(real_data, model_path, capsys):
    command = ["run", str(model_path), str(real_data / "hapt" / "test" / "exp05_user03.csv.gz")]
    outputs = []
    with start_emulator() as port:
        for options in ([], ["--port", "sim"], ["--port", port]):
            assert main(command + options) == 0
            outputs.append(capsys.readouterr().out)
    assert outputs[0].count("\n") > 10
    assert outputs == outputs[:1] * 3


def test_the_recogniser_meets_its_budget_on_the_cortex_m0(model, recordings):
    require_emulator()
    cost = measure_cost(model, concatenate_steps(model, recordings[:1]))
    assert cost.mean_sample_instructions <= 1200
    assert cost.heap_bytes <= 25_000
    assert (cost.allocated_bytes, cost.event_count > 20) == (0, True)


def test_one_day_across_the_clock_wraparound_gives_the_same_events_in_constant_memory(model, recordings):
    """`make bench NAME=faults` runs thirty days."""
    result = run_soak_test(model, concatenate_steps(model, recordings[:2]), days=1)
    assert (result.wrong_laps, result.events > 1000) == (0, True)
    assert result.objects_gained < 100
