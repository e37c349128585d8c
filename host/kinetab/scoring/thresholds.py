"""The scores of a gestures layer as a function of `min_score`, computed from its unfiltered events."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from kinetab.data.types import Recording
from kinetab.scoring.gestures import GestureScore
from kinetab.streaming.events import Event


@dataclass(frozen=True)
class ThresholdSweep:
    """`min_score` only filters the events that a layer emits, so one run gives the scores for every higher value."""

    labels: Sequence[str]
    recordings: Sequence[Recording]
    events: Sequence[Sequence[Event]]  # of each recording

    def compute_score(self, min_score: float) -> GestureScore:
        score = GestureScore(self.labels)
        for recording, events in zip(self.recordings, self.events, strict=True):
            reported_events = [event for event in events if event.score >= min_score]
            score.add_recording(reported_events, recording.spans, recording.end - recording.start)
        return score

    def find_lowest_min_score(self, max_false_alarms: float, candidates: Sequence[float]) -> float | None:
        """Return the first of the ascending `candidates` with at most `max_false_alarms` per hour, or None."""

        def meets_limit(min_score: float) -> bool:
            score = self.compute_score(min_score)
            return score.false_alarms.total() * 3600 <= max_false_alarms * score.seconds

        index = bisect_left(candidates, True, key=meets_limit)
        return candidates[index] if index < len(candidates) else None
