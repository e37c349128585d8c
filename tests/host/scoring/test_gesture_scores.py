from collections import namedtuple

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from kinetab.data.types import Span
from kinetab.scoring.gestures import GestureScore

Detection = namedtuple("Detection", "start end label decided")


def test_a_span_is_hit_once_by_a_midpoint_with_its_label():
    spans = [Span(1, 2, "wave"), Span(2, 3, "idle"), Span(4, 5, "tap"), Span(6, 7, "tap")]
    events = [
        Detection(0.5, 1.5, "wave", 2.25),
        Detection(1.5, 2.0, "wave", 2.5),  # a repeat
        Detection(4.0, 5.0, "wave", 5.0),  # the wrong label
        Detection(4.5, 5.5, "tap", 5.5),  # the end is exclusive
    ]
    score = GestureScore(["tap", "wave"])
    score.add_recording(events, spans, 900)
    score.add_recording([], [], 900)
    assert score.summarise() == pytest.approx(
        {
            **{"precision": 1 / 4, "recall": 1 / 3, "f1": 2 / 7, "hits": 1, "misses": 2, "false_alarms": 3},
            **{"false_alarms_per_hour": 6, "median_delay": 0.25, "max_delay": 0.25},
        }
    )
    assert score.summarise_by_label()["tap"]["misses"] == 2


def test_empty_score_has_no_f1_and_no_delay():
    summary = GestureScore(["tap"]).summarise()
    assert (summary["f1"], summary["false_alarms_per_hour"], summary["median_delay"]) == (None, 0, None)


@pytest.mark.parametrize("seed", range(20))
def test_overlapping_spans_give_as_many_hits_as_a_maximum_matching(seed):
    rng = np.random.default_rng(seed)
    spans = [Span(start, start + rng.uniform(0, 4), "tap") for start in rng.uniform(0, 20, 12)]
    events = [Detection(start, start + 1, "tap", start + 1) for start in rng.uniform(0, 20, 12)]
    inside = csr_array([[span.start <= event.start + 0.5 < span.end for span in spans] for event in events])
    score = GestureScore(["tap"])
    score.add_recording(events, spans, 20)
    assert score.hits.total() == (maximum_bipartite_matching(inside) >= 0).sum()
