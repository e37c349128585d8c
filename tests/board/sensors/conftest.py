from types import SimpleNamespace

import numpy as np
import pytest

from kinetab.data import load_recording
from tests.support.sensor_harness import start_sensor_harness


@pytest.fixture(scope="session")
def signals(real_data):
    """Real recordings, in the units of the chip models: a person walking, an office's light and spoken digits."""
    walk = load_recording(sorted((real_data / "shoulder_watch" / "train").glob("*.csv.gz"))[0]).signals[0]
    office = load_recording(real_data / "occupancy" / "train" / "train.csv.gz").signals[0]
    speech = load_recording(real_data / "fsdd" / "train" / "jackson_train.wav").signals[0]
    assert (walk.rate, walk.channels, speech.rate) == (50, ("ax", "ay", "az", "gx", "gy", "gz"), 8000)
    return SimpleNamespace(
        motion=np.rint(walk.values[200:1200] * np.repeat([1000, 1800 / np.pi], 3)),
        light=np.rint(office.values[12:312, [office.channels.index("light")]]),
        sound=np.rint(speech.values[:12000] * 32768),
    )


@pytest.fixture(scope="session")
def harness(signals):
    with start_sensor_harness() as harness:
        harness.upload_signals(**vars(signals))
        yield harness
