"""A board's sensors as a source of samples."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import FULL_SCALE, MISSING, Sensor
from kinetab.data import load_recording
from kinetab.data.options import ReadKeywords
from kinetab.data.types import Signal
from kinetab.demo import SHOULDER_WATCH
from kinetab.errors import KinetabError, Parameter
from kinetab.link import BoardClient, connect
from kinetab.link.client import DEFAULT_QUEUE_BYTES
from kinetab.link.replies import HealthReply, StepReport
from kinetab.live.playback import POLL_INTERVAL_SECONDS, PlaybackDevice
from kinetab.live.sample_buffer import SampleBuffer, SaturationLimits, create_empty_signal
from kinetab.live.sampling_protocol import encode_sampling_settings, parse_sensor_description

HEALTH_INTERVAL_SECONDS = 1.0
FIRST_BLOCK_TIMEOUT_SECONDS = 3.0
MAX_QUEUE_BYTES = 8192
SIM_QUEUE_BYTES = 1 << 24
REPORT_OVERHEAD_BYTES = 64
_SATURATION_COUNT = 0.998 * FULL_SCALE  # a 12-bit chip saturates slightly below full scale


@dataclass(frozen=True)
class LiveConnection:
    board: BoardClient
    playback: PlaybackDevice | None = None


@dataclass(frozen=True)
class PortOptions:
    """On the `sim` port, the sensors are the recording `play`, or else a bundled one."""

    name: str | None
    play: str | None = None
    speed: float = 1.0
    read_options: ReadKeywords = field(default_factory=lambda: ReadKeywords())

    @property
    def is_sim(self) -> bool:
        return self.name.partition(":")[0] == "sim" if self.name else bool(self.play)

    @contextmanager
    def connect(self) -> Iterator[LiveConnection]:
        if self.is_sim:
            bundled_path = min((SHOULDER_WATCH / "other").glob("*.csv.gz"))
            recording = load_recording(self.play, **self.read_options) if self.play else load_recording(bundled_path)
            playback = PlaybackDevice((self.name or "").partition(":")[2], recording, self.speed)
            with closing(BoardClient(playback)) as board:
                yield LiveConnection(board, playback)
        elif self.play:
            raise KinetabError(
                t"{Parameter('play')} requires {Parameter('port', 'sim')}; for a board, use `kinetab run`"
            )
        else:
            with connect(self.name) as board:
                yield LiveConnection(board)


def _create_signal_format(sensor: Sensor) -> Signal:
    names, units = [channel.name for channel in sensor.channels], [channel.unit for channel in sensor.channels]
    return create_empty_signal(sensor.name, names, units, float(sensor.rate))


def _convert_to_readings(sensor: Sensor, counts: NDArray[np.int16]) -> NDArray[np.float32]:
    values = counts / [channel.gain for channel in sensor.channels] + [channel.offset for channel in sensor.channels]
    return np.where(counts == MISSING, np.nan, values).astype(np.float32)


class BoardSource:
    """The board numbers its steps, so a lost report leaves a gap of the right length in `buffer`."""

    def __init__(self, connection: LiveConnection, sensors: Sequence[Sensor], step: Fraction) -> None:
        self._board, self._playback = connection.board, connection.playback
        self._sensors = sensors
        self._rows_per_step = [int(sensor.rate * step) for sensor in sensors]
        self.buffer = SampleBuffer([*map(_create_signal_format, sensors)], float(step))
        self.limits = {
            channel.name: SaturationLimits(
                channel.offset - _SATURATION_COUNT / channel.gain, channel.offset + _SATURATION_COUNT / channel.gain
            )
            for sensor in sensors
            for channel in sensor.channels
        }
        self.problem = ""
        self.first_step: int | None = None
        self.start_listening(with_blocks=True)
        self._update_health()

    def start_listening(self, with_blocks: bool) -> None:
        """Request a report of each step. The board queues about one second of them, to cover delays on the host."""
        self.with_blocks = with_blocks
        sample_bytes_per_second = sum(2 * sensor.rate * len(sensor.channels) for sensor in self._sensors)
        bytes_per_second = sample_bytes_per_second + REPORT_OVERHEAD_BYTES / self.buffer.step
        queue_bytes = min(max(DEFAULT_QUEUE_BYTES, int(bytes_per_second)), MAX_QUEUE_BYTES)
        self._board.start_listening(with_blocks, SIM_QUEUE_BYTES if self._playback else queue_bytes)

    def _update_health(self) -> None:
        self.health: HealthReply = self._board.health()
        self.problem = self.health.problem
        self._health_host_time, self._health_stream_time = time.monotonic(), self.buffer.now

    def poll(self) -> list[StepReport]:
        if self._playback:
            self._playback.advance_playback()
        else:
            time.sleep(POLL_INTERVAL_SECONDS)
        reports = self._board.fetch_reports()
        for report in reports:
            self._buffer_report(report)
        if self._playback and self._playback.ended:  # the firmware would report the end as a sensor fault
            return reports
        elapsed = max(time.monotonic() - self._health_host_time, self.buffer.now - self._health_stream_time)
        if elapsed >= HEALTH_INTERVAL_SECONDS:
            self._update_health()
        return reports

    def _buffer_report(self, report: StepReport) -> None:
        if self.first_step is None:
            self.first_step = report.step
        step_index, block = report.step - self.first_step, report.block
        self.buffer.now = max(self.buffer.now, (step_index + 1) * self.buffer.step)
        for index, (sensor, row_count) in enumerate(
            zip(self._sensors, self._rows_per_step, strict=True) if len(block) else ()
        ):
            counts, block = np.split(block, [row_count * len(sensor.channels)])
            self.buffer.add_rows(
                index, step_index * row_count, _convert_to_readings(sensor, counts.reshape(row_count, -1))
            )


def start_sampling(
    connection: LiveConnection, channels: Sequence[str], rate: float | None, range_g: float | None
) -> BoardSource:
    """Make a board suspend its model and sample its sensors."""
    connection.board.perform_handshake()
    sensors, step = parse_sensor_description(
        connection.board.start_recording(encode_sampling_settings(channels, rate, range_g))
    )
    source = BoardSource(connection, sensors, step)
    deadline = time.monotonic() + FIRST_BLOCK_TIMEOUT_SECONDS
    while not source.buffer.now and time.monotonic() < deadline and not source.problem:
        source.poll()
    if source.problem and not source.buffer.now:
        raise KinetabError(source.problem)
    return source
