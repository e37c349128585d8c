"""Installed as time.py: a clock that advances only in sleep, for fast and repeatable runs. It wraps after 2 s."""

from utime import ticks_add, ticks_cpu, ticks_diff  # noqa: F401

_ms = _us = (1 << 30) - 2000
_part = _period = _until_tick = 0
_callback, _hard = None, False


def ticks_ms():
    return _ms


def ticks_us():
    return _us


def set_timer(period_us, callback, hard):
    global _period, _until_tick, _callback, _hard
    _period, _until_tick, _callback, _hard = period_us, period_us, callback, hard


def sleep_us(duration, busy=False):
    global _ms, _us, _part, _until_tick
    while duration:
        passed = min(duration, _until_tick) if _period else duration
        duration -= passed
        _us = ticks_add(_us, passed)
        _ms = ticks_add(_ms, (_part + passed) // 1000)
        _part = (_part + passed) % 1000
        _until_tick -= passed if _period else 0
        if _period and not _until_tick:
            _until_tick = _period
            if _hard or not busy:
                _callback(None)


def sleep_ms(duration):
    sleep_us(1000 * duration)


def work_ms(duration):
    """Simulate time in a kernel, during which only hard interrupts run."""
    sleep_us(1000 * duration, True)
