"""Fakes of the keyboard, the screen and a serial port, for tests of `record` and `monitor`."""

from collections import deque

from kinetab.live.sample_buffer import EndOfStream


def create_key_reader(buffer, presses):
    """`presses` maps a time of `buffer` to the key that is pressed then, or to an exception that is raised."""
    pending = deque(sorted(presses.items()))

    def read_key():
        key = pending.popleft()[1] if pending and buffer.now >= pending[0][0] - 1e-6 else ""
        if isinstance(key, BaseException):
            raise key
        if key == "q":
            raise EndOfStream
        return key

    return read_key


class RecordingView:
    """A prompter and a view that stores what it is asked to show."""

    def __init__(self):
        self.prompts, self.takes, self.events, self.messages = [], [], [], []
        self.show_saved_take = self.takes.append
        self.show_event = self.events.append
        self.show_message = self.messages.append

    def show_prompt(self, prompt, *_rest):
        if self.prompts[-1:] != [prompt]:
            self.prompts.append(prompt)

    def show_step(self, *_arguments):
        pass

    refresh = show_step


class FakeSerialPort:
    """Delivers each (time, bytes) of `arrivals` when a simulated clock reaches that time."""

    def __init__(self, arrivals):
        self.now = 0.0
        self._arrivals = deque(arrivals)

    def get_time(self):
        return self.now

    def read(self):
        self.now += 0.005
        data = b""
        while self._arrivals and self._arrivals[0][0] <= self.now:
            data += self._arrivals.popleft()[1]
        return data
