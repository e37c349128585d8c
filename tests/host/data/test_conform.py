"""Recordings are converted to a contract, in memory or as a stream, with the same counts."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.signal import resample_poly

from kinetab.contract import MISSING, Channel, Sensor
from kinetab.data import conform, load_recording
from kinetab.data.conform import CountBlock, CountGap, conform_recording, open_count_stream
from kinetab.data.readers import text_table
from kinetab.errors import KinetabError


def create_sensor(names, rate, unit="", kind="motion", gain=1000.0):
    return Sensor(names, kind, Fraction(rate), tuple(Channel(name, unit, 0.0, gain) for name in names.split(",")))


def read_streamed_counts(path, sensors):
    parts = [[] for _ in sensors]
    for item in open_count_stream(path, sensors):
        for index, sensor in enumerate(sensors):
            gap = isinstance(item, CountGap)
            parts[index].append(
                np.full((item.row_counts[index], len(sensor.channels)), MISSING) if gap else item.counts[index]
            )
    return [np.concatenate(rows) for rows in parts]


def test_conform_converts_names_units_and_order():
    recording = load_recording(
        {"Acceleration z (m/s^2)": [9.80665] * 2, "accX (mg)": [500] * 2, "T (°F)": [68] * 2}, rate=50
    )
    motion, temperature = conform_recording(
        recording, [create_sensor("ax,az", 50, "g"), create_sensor("T", 50, "degC", "values")]
    )
    assert (motion.tolist(), temperature.tolist()) == ([[500, 1000]] * 2, [[20000]] * 2)


def test_conform_error_names_the_inconvertible_channel():
    recording = load_recording({"x": [0, 1], "ay (lx)": [0, 1]}, rate=50)
    with pytest.raises(KinetabError, match=r"no channel ax; it has x, ay.*rename="):
        conform_recording(recording, [create_sensor("ax", 50)])
    with pytest.raises(KinetabError, match="ay is in lx"):
        conform_recording(recording, [create_sensor("ay", 50, "g")])
    with pytest.raises(KinetabError, match="time_unit"):
        conform_recording(recording, [create_sensor("x", 8000)])


def test_conform_raises_when_gravity_magnitude_contradicts_expected_unit():
    stationary = np.tile([0.1, 0.2, 9.8], (100, 1))
    contract = [create_sensor("ax,ay,az", 50, "g")]
    with pytest.raises(KinetabError, match=r"units='ax=m/s\^2"):
        conform_recording(load_recording(stationary, rate=50, channels="ax,ay,az"), contract)
    assert (
        conform_recording(load_recording(stationary, rate=50, channels="ax,ay,az", units="m/s2"), contract)[0][0, 2]
        == 999
    )


def test_allow_absent_accepts_only_a_completely_absent_sensor():
    recording = load_recording({"ax": np.ones(100)}, rate=50)
    motion, light = conform_recording(
        recording, [create_sensor("ax", 50), create_sensor("light", 5)], allow_absent=True
    )
    assert (motion.shape, light.tolist()) == ((100, 1), [[MISSING]] * 10)
    with pytest.raises(KinetabError, match="no channel light"):
        conform_recording(recording, [create_sensor("ax", 50), create_sensor("light", 5)])
    with pytest.raises(KinetabError, match="no channel ay"):
        conform_recording(recording, [create_sensor("ax,ay", 50)], allow_absent=True)


@pytest.mark.parametrize(("rate", "new_rate"), [(100, 50), (128, 50), (20, 50), (44100, 8000)])
def test_resampling_matches_scipy(rate, new_rate):
    times = np.arange(8 * rate) / rate
    wave = sum(np.sin(2 * np.pi * part * min(rate, new_rate) * times) for part in (0.02, 0.11, 0.3))
    (counts,) = conform_recording(load_recording({"ax": wave}, rate=rate), [create_sensor("ax", new_rate)])
    assert len(counts) == 8 * new_rate
    assert np.abs(counts[:, 0] - 1000 * resample_poly(wave, new_rate, rate))[40:-40].max() < 8
    assert MISSING not in counts


def test_resampling_removes_a_tone_above_the_new_nyquist_frequency():
    tone = np.sin(2 * np.pi * 30 * np.arange(2000) / 200)
    assert (
        np.abs(conform_recording(load_recording({"ax": tone}, rate=200), [create_sensor("ax", 50)])[0][20:-20]).max()
        <= 1
    )


def test_resampling_preserves_gap_duration():
    rows = np.delete(np.arange(1000), range(400, 600))
    (counts,) = conform_recording(load_recording({"time": rows / 100, "ax": np.ones(800)}), [create_sensor("ax", 50)])
    assert counts[:, 0].tolist() == [1000] * 200 + [MISSING] * 100 + [1000] * 200


def test_single_sample_gives_one_row(write_file):
    path = write_file("a.csv", "time,ax\n3,0.5\n")
    assert conform_recording(load_recording(path), [create_sensor("ax", 50)])[0].tolist() == [[500]]
    assert read_streamed_counts(path, [create_sensor("ax", 50)])[0].tolist() == [[500]]


@pytest.mark.parametrize("seed", range(24))
def test_streamed_counts_equal_in_memory_counts_for_any_segment_size(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    for file, names in (("motion", ["ax", "ay"]), ("light", ["light"]), ("other", ["unused"])):
        steps = 1 + rng.uniform(-0.9, 0.9, 3000) * rng.integers(2)
        steps[rng.integers(3000, size=6)] += rng.choice([1, 3, 20, 70, 900], 6)
        frame = pd.DataFrame(rng.normal(size=(3000, len(names))), columns=names)
        frame[rng.random(frame.shape) < 0.01] = np.nan
        times = rng.uniform(0, 3) + np.cumsum(steps) / rng.choice([20, 50, 100])
        frame.assign(time=times).to_csv(tmp_path / f"{file}.csv", index=False)
    sensors = [create_sensor("ay,ax", 50), create_sensor("light,ax", int(rng.choice([1, 20, 64])), kind="values")]
    in_memory = conform_recording(load_recording(tmp_path), sensors)
    monkeypatch.setattr(text_table, "SEGMENT_SIZE", int(rng.integers(9000, 30000)))
    monkeypatch.setattr(conform, "_WINDOW_ROWS", int(rng.integers(30, 500)))
    for counts, expected in zip(read_streamed_counts(tmp_path, sensors), in_memory, strict=True):
        np.testing.assert_array_equal(counts, expected)


def test_year_without_samples_is_streamed_as_one_gap(write_file):
    year = 365 * 86400
    times = np.append(np.arange(100), np.arange(100) + year * 50) / 50 + 7
    stream = open_count_stream(
        write_file("a.csv", "time,ax\n" + "".join(f"{time},1\n" for time in times)), [create_sensor("ax", 50)]
    )
    before, gap, after = stream
    assert [type(item) for item in (before, gap, after)] == [CountBlock, CountGap, CountBlock]
    assert len(before.counts[0]) + gap.row_counts[0] + len(after.counts[0]) == year * 50 + 100
    assert (stream.start, stream.duration) == (7, year + 2)


@pytest.mark.parametrize("depth", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT"])
def test_audio_of_any_bit_depth_and_channel_count_is_read(tmp_path, depth):
    tone = 0.5 * np.sin(2 * np.pi * 440 * np.arange(48000) / 48000)
    soundfile.write(tmp_path / "a.wav", np.column_stack([tone, tone / 2]), 48000, depth)
    for name, size in (("audio", 0.375), ("audio2", 0.25)):
        (counts,) = read_streamed_counts(tmp_path / "a.wav", [create_sensor(name, 8000, kind="audio")])
        expected = 1000 * size * np.sin(2 * np.pi * 440 * np.arange(8000) / 8000)
        assert np.abs(counts[:, 0] - expected)[20:-20].max() < 10


def test_missing_channel_error_does_not_suggest_renaming_a_required_channel():
    with pytest.raises(KinetabError, match=r"no channel gx; it has ax\. Add them, or train with channels='ax'$"):
        conform_recording(load_recording({"ax": [0, 1]}, rate=50), [create_sensor("ax,gx", 50)])
