"""The drivers of the QEMU test board must behave like hardware, or tests on it prove nothing."""

import resource
import time

import pytest

from tests.support.boards import open_repl, start_emulator


def test_the_m0_faults_on_an_unaligned_access_as_a_pico_does():
    with start_emulator() as port, open_repl(port) as repl:
        repl.launch_code(
            "@micropython.viper\ndef f(b):ptr32(int(ptr8(b))+1)[0]=1\nimport time\ntime.sleep(.1)\nf(bytearray(8))"
        )
        received = b""
        while not received.endswith((b"FAULT\r\n", b">")):
            received += repl.read()
        assert b"HARD FAULT" in received
        repl.reboot = lambda: None


def test_instruction_counts_are_repeatable():
    with start_emulator() as port, open_repl(port) as repl:
        repl.run_code(
            "import time\ndef f(n):\n t=time.ticks_cpu()\n while n:n-=1\n return time.ticks_diff(time.ticks_cpu(),t)"
        )
        once, again, double = repl.evaluate_expression("[f(9),f(10000),f(10000),f(20000)][1:]")
    assert abs(once - again) <= 40
    assert double == pytest.approx(2 * once, rel=0.001)


def test_an_idle_emulator_uses_little_host_cpu_time():
    def get_child_cpu_seconds():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    with start_emulator():
        pass  # builds the emulator if necessary
    before = get_child_cpu_seconds()
    with start_emulator() as port, open_repl(port) as repl:
        repl.run_code("import time\ntime.sleep(1)")
        time.sleep(1)
    assert get_child_cpu_seconds() - before < 0.7
