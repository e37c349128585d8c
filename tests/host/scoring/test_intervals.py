import numpy as np
import pytest

from kinetab import Event, Span
from kinetab.scoring.intervals import IntervalScore


@pytest.mark.parametrize("seed", range(20))
def test_counts_equal_a_comparison_of_every_pair(seed):
    rng = np.random.default_rng(seed)
    span_starts, event_starts = (sorted(rng.integers(40, size=rng.integers(6)).tolist()) for _ in range(2))
    spans = [Span(start, start + int(rng.integers(1, 12)), "a") for start in span_starts]
    events = [Event(start, start + int(rng.integers(1, 12)), "a", "top", 1, start + 1) for start in event_starts]
    overlaps = [[event for event in events if event.start < span.end and span.start < event.end] for span in spans]
    score = IntervalScore()
    score.add_label(events, spans)
    assert score.delays == [hits[0].decided - span.start for span, hits in zip(spans, overlaps, strict=True) if hits]
    assert score.missed_count == overlaps.count([])
    assert score.invented_count == sum(all(event not in hits for hits in overlaps) for event in events)
