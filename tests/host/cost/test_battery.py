from dataclasses import replace

import pytest

from kinetab.cost import battery
from kinetab.cost.board_profiles import BoardProfile
from kinetab.cost.workload import Workload
from kinetab.model_summary import format_model_summary, summarise_model
from tests.support.models import get_activity_model

BOARD = BoardProfile("test", 100_000, megahertz=10, build="native", active_milliamps=10, idle_milliamps=1)
NO_WORK = Workload(operations_per_step=0, calls_per_step=0, step_seconds=1)


def test_current_is_weighted_by_awake_time_and_includes_sensor(monkeypatch):
    monkeypatch.setattr(battery, "LOOP_CYCLES_PER_SAMPLE", 20_000)  # 10% of 10 MHz at 50 Hz
    estimate = battery.estimate_battery_life(get_activity_model(), NO_WORK, BOARD)
    expected_milliamps = 0.1 * 10 + 0.9 * 1 + 0.5
    assert (estimate.awake_fraction, estimate.hours) == pytest.approx((0.1, 500 / expected_milliamps))
    overloaded = battery.estimate_battery_life(get_activity_model(), replace(NO_WORK, operations_per_step=1e9), BOARD)
    assert overloaded.milliamps == 10.5


def test_inspect_calls_battery_life_an_estimate():
    assert "Battery life on 500 mAh, estimated" in "".join(format_model_summary(summarise_model(get_activity_model())))
