"""Installing, flashing and streaming over the emulated board's serial port."""

from copy import replace

import pytest
import serial

from kinetab.cli.main import main
from kinetab.errors import KinetabError
from kinetab.link import connect, installer
from kinetab.link.bundle import MpyTarget, build_slot_files, compute_source_digest, list_all_features
from kinetab.link.repl import SerialRepl
from tests.support.boards import capture_log, generate_random_blocks, open_repl, recognise_on_host, start_emulator
from tools.faults.synthetic_models import build_small_model, train_gesture_model

OLD, NEW = build_small_model(1), build_small_model(2, padding=3000)
BLOCKS = [generate_random_blocks(NEW, 60), 3, generate_random_blocks(NEW, 20, seed=1)]
EXPECTED = recognise_on_host(NEW, BLOCKS)

BUSY_MAIN = b"""
import machine
print("Welcome to my robot!\\n>>> not the prompt")
machine.Timer(period=3, callback=lambda timer: print("tick"))
try:
    while True:
        pass
except KeyboardInterrupt:
    while True:
        print("still busy")
"""
PRINTING_MAIN = b"""
import kinetab, machine
machine.Timer(period=2, callback=lambda timer: print("tick", "\\x06\\x0b"))
kinetab.run()
"""


@pytest.fixture
def port():
    with start_emulator() as port:
        yield port


def flash_model(port, model, build=None):
    """Return the board's reply and the text of the log messages."""
    with capture_log() as messages, connect(port, build) as board:
        return board.flash(model), " ".join(messages)


def gives_expected_events(port):
    with connect(port) as board:
        return list(board.recognise_stream(NEW, BLOCKS)) == EXPECTED


def test_an_empty_board_gets_native_kernels_once_and_runs_the_model_after_a_restart():
    assert set(NEW.data) == set(range(256))
    with start_emulator() as port:
        hello, messages = flash_model(port, OLD)
        assert (hello.build, "installing" in messages) == ("native", True)
        hello, messages = flash_model(port, NEW)
        assert "installing" not in messages
        with open_repl(port):
            pass
        with connect(port) as board:
            hello = board.perform_handshake()
        assert hello.is_running(NEW)
        assert gives_expected_events(port)


def test_flash_interrupts_a_busy_main_and_does_not_change_it(port):
    with open_repl(port) as repl:
        repl.upload_file("main.py", BUSY_MAIN)
    hello, messages = flash_model(port, NEW)
    assert hello.is_running(NEW)
    assert "main.py is unchanged" in messages
    assert gives_expected_events(port)
    with open_repl(port) as repl:
        assert repl.evaluate_expression("open('main.py','rb').read()") == BUSY_MAIN


def test_a_slow_boot_py_is_waited_for_and_a_main_py_of_comments_is_extended(port):
    with open_repl(port) as repl:
        repl.upload_file("main.py", b"# main.py -- put your code here!\r\n")
        repl.upload_file("boot.py", b"import os, time\nos.remove('boot.py')\ntime.sleep(5)")
        repl.reset()
    flash_model(port, NEW)
    with open_repl(port) as repl:
        assert repl.evaluate_expression("read_prefix('main.py')").startswith(
            b"# main.py -- put your code here!\nimport"
        )


def test_a_users_own_kinetab_py_is_not_overwritten(port):
    with open_repl(port) as repl:
        repl.upload_file("kinetab.py", b"print('mine')")
    with pytest.raises(KinetabError, match=r"kinetab\.py of its own"):
        flash_model(port, NEW)


def test_output_between_frames_and_ctrl_c_do_not_change_the_events(port):
    flash_model(port, OLD)
    with open_repl(port) as repl:
        repl.upload_file("main.py", PRINTING_MAIN)
    assert flash_model(port, NEW)[0].is_running(NEW)
    records = []
    with capture_log() as messages, connect(port) as board, serial.Serial(port) as second_connection:
        for record in board.recognise_stream(NEW, iter(BLOCKS)):
            records.append(record)
            if len(records) in (15, 30):
                second_connection.write(b"\x03")
    assert records == EXPECTED
    assert sum("retrying" in message for message in messages) == 2


def test_a_model_larger_than_the_heap_is_rejected_before_any_transfer():
    large = build_small_model(states=200)
    with start_emulator(heap_bytes=64 * 1024) as port:
        with pytest.raises(KinetabError, match=r"needs \d{6} bytes of RAM and the board has \d{5} free"):
            flash_model(port, large)
        with open_repl(port) as repl:
            assert repl.evaluate_expression("os.listdir()") == []
        flash_model(port, OLD)
        with pytest.raises(KinetabError, match=r"needs \d{6} bytes of RAM and the board has \d{5} free"):
            flash_model(port, large)
        with open_repl(port) as repl:
            assert "model1.ktab" not in repl.evaluate_expression("os.listdir('ktab')")


def test_an_update_needs_heap_for_only_one_model_and_does_not_leak():
    first, second = build_small_model(1, states=100), build_small_model(2, states=100)
    with start_emulator(heap_bytes=80 * 1024) as port, connect(port) as board:
        free_bytes = [board.flash(model).available_heap_bytes for model in [first, second] * 2]
    assert free_bytes[-1] >= free_bytes[1] - 256


def test_a_full_disk_is_reported_and_the_old_model_is_kept():
    with start_emulator() as port:  # a new board, which has no earlier model whose space could be reused
        flash_model(port, OLD)
        with open_repl(port) as repl:
            fill_disk = "for index in range(999):\n with open(f'log{index}','wb') as f:f.write(bytes(4000))"
            assert "28" in repl.execute_raw(fill_disk)[1]  # ENOSPC
        with pytest.raises(KinetabError, match="file system is full"):
            flash_model(port, NEW)
        with connect(port) as board:
            assert board.perform_handshake().is_running(OLD)


def test_a_corrupt_or_outdated_runtime_is_replaced_and_the_model_is_kept(port):
    flash_model(port, NEW)
    with open_repl(port) as repl:
        repl.upload_file("ktab/a/kinetab_board.mpy", b"M\x06 rot")
    assert "installing" in flash_model(port, NEW)[1]
    with open_repl(port) as repl:
        archive = repl.evaluate_expression("open('ktab/b/modules','rb').read()")
        repl.upload_file("ktab/b/modules", archive.replace(compute_source_digest().encode(), b"0" * 16))
    with capture_log() as messages, connect(port) as board:
        assert board.perform_handshake().is_running(NEW)
    assert "installing" in messages[0]
    with open_repl(port) as repl:
        assert "b" not in repl.evaluate_expression("os.listdir('ktab')")


def test_an_installation_is_retried_after_transmission_errors(port, monkeypatch):
    original, writes = serial.Serial.write, []

    def write_with_errors(self, data):
        writes.append(len(data) > 100)
        if writes[-1] and sum(writes) in (5, 90, 200):
            data = data[:50] + bytes([data[50] ^ 2]) + data[51:]
        return original(self, data)

    monkeypatch.setattr(serial.Serial, "write", write_with_errors)
    assert flash_model(port, NEW)[0].is_running(NEW)
    assert sum(writes) > 200


@pytest.mark.parametrize("mpy_word", [774, 4614, 7], ids=["no emitter", "older machine code", "another version"])
def test_other_firmware_gets_plain_kernels_and_a_warning(port, mpy_word, monkeypatch, tmp_path, capsys):
    original = MpyTarget.from_mpy_word
    monkeypatch.setattr(MpyTarget, "from_mpy_word", lambda _word: original(mpy_word))
    NEW.save(tmp_path / "m.ktab")
    assert main(["flash", str(tmp_path / "m.ktab"), "--port", port]) == 0
    assert "plain Python kernels" in capsys.readouterr().err
    assert gives_expected_events(port)
    with pytest.raises(KinetabError, match="cannot run the native build"):
        flash_model(port, NEW, "native")


def test_kernels_that_fail_to_load_fall_back_to_the_next_build(port, monkeypatch):
    m4 = MpyTarget(True, "armv7emsp")

    def build_wrong_native_files(target, build, features):
        return build_slot_files(m4 if build == "native" else target, build, features)

    monkeypatch.setattr(installer, "build_slot_files", build_wrong_native_files)
    hello, messages = flash_model(port, NEW)
    assert (hello.build, "native kernels do not load" in messages) == ("viper", True)
    assert gives_expected_events(port)


def test_a_board_gets_the_kernels_of_each_model_when_it_needs_them(port):
    assert flash_model(port, NEW)[0].features == {"values", "chain"}
    hello, messages = flash_model(port, train_gesture_model())
    assert ({"values", "chain", "dtw"} < hello.features, "installing" in messages) == (True, True)
    assert "installing" not in flash_model(port, NEW)[1]
    with connect(port) as board:
        assert board.flash(NEW, all_kernels=True).features == list_all_features()


def test_a_model_of_acceleration_without_gravity_needs_force(port):
    model = build_small_model(3)
    vars(model)["sensors"] = tuple(replace(sensor, gravity="removed") for sensor in model.sensors)
    with connect(port) as board:
        with pytest.raises(KinetabError, match=r"without gravity.*force"):
            board.flash(model)
        assert board.flash(model, force=True).is_running(model)


def test_a_disconnected_cable_is_reported():
    with start_emulator() as port:
        repl = SerialRepl(port)
    with pytest.raises(KinetabError, match="check the cable"):
        repl.reset()
    repl.close()
