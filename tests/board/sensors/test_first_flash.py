"""`record`, `train`, `flash` and `monitor` over the serial line of an emulated board with a simulated chip."""

import json

import numpy as np

from kinetab.cli.main import main
from kinetab.data import load_dataset
from tests.support.boards import open_repl, start_emulator
from tests.support.sensor_harness import CHIP_MODEL_FILES

# A real board has a preset and needs no such file.
SENSOR_SETTINGS = b"""
import chips, machine
BOARD = "pico"
machine.i2c_devices[0x6A] = chips.LSM6DSOX(chips.RecordedSignal("motion", 6, 20000))
"""


def test_an_empty_board_gets_to_live_events_with_no_code(signals, tmp_path, capsys):
    data, model = str(tmp_path / "data"), str(tmp_path / "m.ktab")
    with start_emulator() as port:

        def install_signal(motion):
            with open_repl(port) as repl:
                for name, content in {**CHIP_MODEL_FILES, "kinetab_sensors.py": SENSOR_SETTINGS}.items():
                    repl.upload_file(name, content)
                repl.upload_file("motion", motion.astype("<i2").tobytes())

        assert main(["record", data, "--port", port]) == 1
        assert "no pin preset for this board" in capsys.readouterr().err
        for label, motion in ("resting", signals.motion / 50 + [0, 0, 1000, 0, 0, 0]), ("exercising", signals.motion):
            install_signal(motion)
            options = ["--labels", label, "--takes", "1", "--seconds", "4", "--countdown", "0"]
            assert main(["record", data, "--port", port, *options]) == 0
        (signal,) = load_dataset(data).recordings[0].signals
        assert (signal.rate, signal.units) == (50, ("g", "g", "g", "deg/s", "deg/s", "deg/s"))
        windows = np.lib.stride_tricks.sliding_window_view(signals.motion[:, 0] / 1000, len(signal.values))
        assert np.nanmean(np.abs(windows - signal.values[:, 0]), axis=1).min() < 0.05
        assert main(["train", data, "-o", model, "--method", "hmm", "--max-delay", "1"]) == 0
        assert main(["flash", model, "--port", port]) == 0
        capsys.readouterr()
        assert main(["monitor", "--port", port, "--duration", "3"]) == 0
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [line["label"] for line in lines if line["type"] == "status"][-1] == "exercising"
    health = [line for line in lines if line["type"] == "health"][-1]
    assert (health["problem"], health["free_heap"] > 50000, 0 < health["load"] < 1) == ("", True, True)
