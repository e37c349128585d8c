"""An interrupted search saves its best model and stops its workers."""

import os
import signal
import subprocess
import sys

import pytest

import kinetab
from tests.support.models import make_activity_dataset, write_dataset

# Runs the command, and reports when the first candidate is finished and the workers have started on the second.
SCRIPT = """
import sys
from kinetab import searching
from kinetab.cli.main import main

run_batch = searching._SearchRunner._run_batch

def report_batch(runner, batch):
    if runner.trials:
        runner.report_progress = lambda: (print("ready", flush=True), sys.stdin.read())
    run_batch(runner, batch)

searching._SearchRunner._run_batch = report_batch
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.timeout(200)
@pytest.mark.parametrize(("send_signal", "signal_number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_signal_saves_the_best_model_and_leaves_no_process(tmp_path, send_signal, signal_number):
    data, output = write_dataset(make_activity_dataset(range(2)), tmp_path / "data"), tmp_path / "model.ktab"
    options = ["--search", "--method", "crf", "--max-bytes", "2000", "--folds", "2", "--jobs", "2"]
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT, "train", data, "-o", output, *options],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits SIG_IGN
    ) as process:
        assert process.stdout.readline() == "ready\n"
        send_signal(process.pid, signal_number)
        assert process.wait() == 130
        # Workers inherit the pipes, so `read` returns only once every worker has exited.
        assert "The search was interrupted" in process.stdout.read()
        assert "Traceback" not in process.stderr.read()
    assert kinetab.load(output).layers[0].labels[:3] == ("rest", "shake", "sway")
