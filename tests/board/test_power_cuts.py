"""Power cuts during updates. `make bench NAME=faults` repeats the update after more of the cuts."""

import pytest

from kinetab.link.installer import RuntimeInstaller
from tests.support.boards import require_micropython
from tools.faults.power import SCENARIOS, PowerCutBoard, simulate_power_cuts


@pytest.fixture(autouse=True)
def _require_interpreter():
    require_micropython()


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("file_system", ["littlefs", "fat"])
def test_the_old_or_the_new_model_runs_after_a_cut_at_any_write(file_system, scenario):
    outcomes = simulate_power_cuts(file_system, scenario, recovery_count=3, cuts_per_recovery=30)
    assert (outcomes["no_model"], outcomes["failed_recoveries"], outcomes["recoveries"]) == (0, 0, 3)
    assert outcomes["old"] > 3


def test_the_simulator_detects_data_loss_when_fat_erases_its_own_tables():
    assert simulate_power_cuts("fat_on_bare_flash", "model", recovery_count=0, cuts_per_recovery=0)["no_model"] > 0


def test_an_upgrade_recovers_from_a_cut_while_a_fat_directory_is_extended():
    scenario = SCENARIOS["runtime"]
    with PowerCutBoard("fat") as board:
        scenario.prepare(board)
        old = board.call_simulator("power_up")
        RuntimeInstaller(board).reset_interpreter()
        board.call_simulator("start_log")
        # Release 0.1.0 installed one file per module, so its interrupted upgrade can leave such a directory.
        board.run_code("for index in range(40):create_file('ktab/b/module_number_%d.mpy'%index).close()")
        for cut_index in range(board.call_simulator("stop_log")):
            board.call_simulator("cut_power", cut_index)
            RuntimeInstaller(board).reset_interpreter()
            if board.execute_raw("list_files('ktab/b')")[1]:
                break
        else:
            pytest.fail("no cut corrupted a directory")
        scenario.update(board)
        board.reboot()
        stamp, checksum, _labels = board.call_simulator("power_up")
        assert (stamp != old[0], checksum != old[1]) == (True, True)
        assert "lost0" in board.evaluate_expression("__import__('os').listdir('ktab')")
