"""Divides a states layer's allowed delay between the frame, the features' look-ahead and the decoder's lag."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from kinetab.compile.chain import MAX_LAG
from kinetab.errors import KinetabError, Parameter
from kinetab.training.task import LayerTask

MIN_FRAME_SECONDS = 0.1
MAX_FRAME_SECONDS = 0.5
FRAMES_PER_SPAN = 4  # at least, in a span of median length
DEFAULT_DELAY_SECONDS = 3.0
DEFAULT_DELAY_FRAMES = 4  # applies if one frame is longer than DEFAULT_DELAY_SECONDS
DEFAULT_MAX_LOOK_AHEAD = 3  # frames


@dataclass(frozen=True)
class LayerTiming:
    period: Fraction  # seconds per frame
    look_ahead: int  # frames that the features see beyond the time that they label
    lag: int  # frames that the decoder waits before it decides


def plan_timing(task: LayerTask, max_look_ahead: int = DEFAULT_MAX_LOOK_AHEAD) -> LayerTiming:
    """Return a timing in which one frame, the look-ahead and the lag together take at most `task.max_delay`."""
    spans = [span for recording in task.recordings for span in recording.spans if span.label in task.labels]
    median_seconds = float(np.median([span.end - span.start for span in spans]))
    frame_seconds = max(MIN_FRAME_SECONDS, min(MAX_FRAME_SECONDS, median_seconds / FRAMES_PER_SPAN))
    period = task.select_frame_period(min(frame_seconds, (task.max_delay or math.inf) / 2))
    default_delay = DEFAULT_DELAY_SECONDS if period <= DEFAULT_DELAY_SECONDS else DEFAULT_DELAY_FRAMES * period
    max_delay = task.max_delay or default_delay
    min_delay = max(period, task.step or period)
    spare_frames = math.floor((max_delay - min_delay) / period + 1e-6)
    if spare_frames < 0:
        raise KinetabError(
            t"{Parameter('max_delay', float(max_delay))} is shorter than one frame of this data, {float(min_delay):g} s"
        )
    look_ahead = min(max_look_ahead, spare_frames * 3 // 5)
    return LayerTiming(period, look_ahead, min(MAX_LAG, spare_frames - look_ahead))
