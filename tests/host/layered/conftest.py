import numpy as np
import pytest

from kinetab import DataSet, Recording, Signal, Span
from kinetab.layered.home import TEST_SUBJECT, train_home
from kinetab.layered.synthetic_data import generate_home_recording
from tests.support.models import get_cached_model


@pytest.fixture(scope="session")
def home_model(tmp_path_factory):
    return get_cached_model(tmp_path_factory, "home", train_home)


@pytest.fixture(scope="session")
def home_recording():
    return generate_home_recording(TEST_SUBJECT)


def _generate_room_recording(subject):
    """One sample per second. The label is `in` during noise, and also `At work` while the lamp is on too."""
    rng = np.random.default_rng(subject)
    occupied, lamp_on = (np.repeat(rng.permutation(40) % 2, 20) for _ in range(2))
    values = np.column_stack([occupied + rng.normal(0, 0.2, 800), 20 + 300 * lamp_on + rng.normal(0, 3, 800)])
    starts = range(0, 800, 20)
    spans = [Span(start, start + 20, "in" if occupied[start] else "out") for start in starts]
    spans += [Span(start, start + 20, "At work") for start in starts if occupied[start] and lamp_on[start]]
    signal = Signal("room", ("noise", "light"), ("", "lx"), 1.0, values.astype(np.float32))
    return Recording(f"room{subject}", (signal,), tuple(spans), f"person{subject}")


@pytest.fixture(scope="session")
def room_dataset():
    return DataSet(tuple(map(_generate_room_recording, range(3))))


@pytest.fixture(scope="session")
def room_test_set():
    return DataSet((_generate_room_recording(9),))
