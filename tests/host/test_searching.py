"""The search respects its limits and its deadline, and selects by cross-validated score."""

from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from kinetab import Event, KinetabError, searching, train
from kinetab.cost.board_profiles import BOARD_PROFILES
from kinetab.cost.workload import measure_workload, require_model_fits_board
from kinetab.data.conform import conform_recording
from kinetab.scoring.crossval import FoldResult
from kinetab.scoring.splits import split_dataset
from kinetab.searching import SearchCandidate, SearchResult, SearchTrial, search
from kinetab.streaming.blocks import assemble_blocks
from tests.support.boards import require_emulator
from tools.board.cost import measure_cost

FAST_OPTIONS = {"jobs": 1, "folds": 2}


@pytest.fixture
def fake_clock(monkeypatch):
    """A clock that advances by one second on each read, so that no test depends on the computer's speed."""
    monkeypatch.setattr(searching, "time", SimpleNamespace(monotonic=count().__next__))


@pytest.mark.usefixtures("fake_clock")
def test_selected_model_equals_that_of_train_and_meets_the_limits(gestures):
    result = search(gestures, seconds=16, max_bytes=1500, board="pico", **FAST_OPTIONS)
    chosen = result.best_trial.candidate
    assert {trial.candidate.method for trial in result.trials} == {"dtw", "gesture-hmm"}
    assert result.model.data == train(gestures, chosen.method, max_bytes=chosen.max_bytes, **chosen.settings).data
    assert len(result.model.data) <= 1500
    assert result.best_trial.score > 0.9
    assert any(line.startswith(f"* {chosen}") for line in result.lines())


@pytest.mark.usefixtures("fake_clock")
def test_one_model_is_trained_despite_an_expired_deadline(gestures):
    result = search(gestures, "dtw", seconds=0.1, templates=1, **FAST_OPTIONS)
    assert len(result.trials) == 1
    assert f"Time ran out with {result.untried_count} more" in "\n".join(result.lines())


def test_error_names_the_limit_that_no_candidate_meets(gestures, spotter, monkeypatch):
    with pytest.raises(KinetabError, match="the limit is max_bytes=50"):
        search(gestures, max_bytes=50, **FAST_OPTIONS)
    monkeypatch.setitem(BOARD_PROFILES, "slow", replace(BOARD_PROFILES["pico"], name="slow", megahertz=0.01))
    with pytest.raises(KinetabError, match=r"no candidate meets.*slow"):
        search(gestures, "dtw", seconds=1e-6, board="slow", **FAST_OPTIONS).model  # noqa: B018
    monkeypatch.setitem(BOARD_PROFILES, "small", replace(BOARD_PROFILES["pico"], name="small", heap_bytes=48_100))
    with pytest.raises(KinetabError, match=f"{spotter.ram_bytes} bytes of RAM.* 100"):
        require_model_fits_board(spotter, gestures, "small")


def test_max_false_alarms_excludes_a_candidate(gestures):
    # One wave in each recording loses its span, so detecting it is a false alarm.
    recordings = [replace(each, spans=each.spans[:4] + each.spans[5:]) for each in gestures.recordings]
    result = search(
        replace(gestures, recordings=tuple(recordings)), "dtw", seconds=1e-6, max_false_alarms=1, **FAST_OPTIONS
    )
    assert result.best_trial is None
    assert "per hour exceed max_false_alarms=1" in "\n".join(result.lines())


def test_retry_uses_the_lowest_min_score_that_meets_the_limit(gestures):
    split = split_dataset(gestures, 2)
    runner = searching._SearchRunner(gestures, split, SimpleNamespace(background=()), None, 1, 0, None)
    # Each of the 4 recordings of 31 s gets these two false alarms.
    false_alarms = [Event(0, 0.5, "wave", "gestures", score, 1) for score in (0.305, 0.505)]
    folds = [FoldResult([], [false_alarms] * len(fold)) for fold in split.folds]
    for max_false_alarms, expected in ((120, 0.31), (0, 0.51)):
        candidate = runner._find_stricter_candidate(SearchCandidate("dtw", None), folds, max_false_alarms)
        assert candidate.settings == {"min_score": expected}


def test_best_valid_trial_wins_and_size_breaks_ties():
    def create_trial(f1, size, violation=None):
        return SearchTrial(SearchCandidate("dtw", size), SimpleNamespace(data=bytes(size)), {"f1": f1}, None, violation)

    trials = [
        create_trial(0.99, 900, "too slow"),
        create_trial(0.95, 800),
        create_trial(0.9495, 400),
        create_trial(0.9, 100),
    ]
    assert SearchResult(trials, None, None, 0).best_trial is trials[2]


def test_estimated_instructions_are_close_to_the_emulator_count(gestures, spotter):
    require_emulator()
    blocks = np.concatenate(list(assemble_blocks(spotter, conform_recording(gestures.recordings[0], spotter.sensors))))
    workload = measure_workload(spotter, blocks)
    for build in ("native", "viper"):
        counted = measure_cost(spotter, blocks, build).mean_step_instructions
        estimated = workload.estimate_instructions_per_second(build) * workload.step_seconds
        assert estimated == pytest.approx(counted, rel=0.4)
