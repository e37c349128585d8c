"""A bounded queue between the recogniser and the application's handler. It does not allocate after construction."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from kinetab_runtime.image_types import allocate_zeros
from kinetab_runtime.layout import (
    BEGIN,
    END,
    EVENT_END,
    EVENT_KIND,
    EVENT_LABEL,
    EVENT_LAYER,
    EVENT_REASON,
    EVENT_SCORE,
    EVENT_START,
    EVENT_SUBJECT,
    EVENT_WORDS,
    NOW,
    QUEUE_OFFSET,
)

if TYPE_CHECKING:
    from kinetab_runtime.recognizer import Recognizer

_CAPACITY = 16

# An entry is an event record followed by its decision time and its status.
_DECIDED = EVENT_WORDS
_STATUS = EVENT_WORDS + 1
_ENTRY_WORDS = EVENT_WORDS + 2

_READY = 0
_HELD = 1  # an END that is withheld, because its state may resume
_RESUMED = 2  # a held END whose state has resumed; it keeps the original start for the final END


class BoardEvent:
    """The handler's argument. One instance is reused for all events. Times are in ticks and wrap at 2**29."""

    label: str
    layer: str
    began: bool  # for a gesture, both `began` and `ended` are true
    ended: bool
    start: int
    end: int
    decided: int
    score: int  # 0 to 1000
    reason: int
    subject: int
    count: int  # the repetitions in a state that has ended, if the model counts them

    def __init__(self) -> None:
        # Every attribute is created here, because adding one later would allocate.
        self.label = self.layer = ""
        self.began = self.ended = False
        self.start = self.end = self.decided = self.score = self.reason = self.subject = self.count = 0


class EventQueue:
    """Passes events to `deliver` in order. When the queue is full, `push` delivers the oldest, so none is dropped.

    Lost samples end the open states, which then begin again. If a slow handler caused the loss, reporting that END and
    BEGIN would call the handler again, and so on indefinitely. Such an END is therefore held, and it is cancelled
    together with the BEGIN of the same state.
    """

    def __init__(self, recognizer: "Recognizer", deliver: Callable[[BoardEvent], None]) -> None:
        self.length = 0
        self._recognizer = recognizer
        self._deliver = deliver
        self._words = allocate_zeros("i", _CAPACITY * _ENTRY_WORDS)
        self._event = BoardEvent()

    def push(self, index: int, hold_end: bool) -> None:
        """Add the recogniser's event `index`. With `hold_end`, an END is withheld until `release_held`."""
        words, bus = self._words, self._recognizer.bus
        source = bus[QUEUE_OFFSET] + index * EVENT_WORDS
        kind, layer, start = bus[source + EVENT_KIND], bus[source + EVENT_LAYER], bus[source + EVENT_START]
        subject = bus[source + EVENT_SUBJECT]  # in a states layer, this word is the count of repetitions
        has_states = self._recognizer.image.layers[layer].kind == "states"
        for entry in range(self.length):
            offset = entry * _ENTRY_WORDS
            if words[offset + _STATUS] == _READY or words[offset + EVENT_LAYER] != layer:
                continue
            has_same_label = words[offset + EVENT_LABEL] == bus[source + EVENT_LABEL]
            if has_same_label and (has_states or words[offset + EVENT_SUBJECT] == subject):
                if kind == BEGIN:
                    words[offset + _STATUS] = _RESUMED
                    return
                start = words[offset + EVENT_START]
                subject += words[offset + EVENT_SUBJECT] if has_states else 0
                self._remove_entry(offset)
                break
            if words[offset + _STATUS] == _HELD and has_states:
                words[offset + _STATUS] = _READY  # another state has replaced it
        while self.length == _CAPACITY and not self.deliver_next():
            if words[_STATUS] == _RESUMED:
                self._remove_entry(0)
            else:
                words[_STATUS] = _READY
        offset = self.length * _ENTRY_WORDS
        for field in range(EVENT_WORDS):
            words[offset + field] = bus[source + field]
        words[offset + EVENT_START] = start
        words[offset + EVENT_SUBJECT] = subject
        words[offset + _DECIDED] = bus[NOW]
        words[offset + _STATUS] = _HELD if hold_end and kind == END else _READY
        self.length += 1

    def release_held(self) -> None:
        for entry in range(self.length):
            offset = entry * _ENTRY_WORDS + _STATUS
            if self._words[offset] == _HELD:
                self._words[offset] = _READY

    def deliver_next(self) -> bool:
        """Deliver the oldest event that is not withheld, and return whether there was one."""
        words, event = self._words, self._event
        for entry in range(self.length):
            offset = entry * _ENTRY_WORDS
            if words[offset + _STATUS] == _READY:
                layer = self._recognizer.image.layers[words[offset + EVENT_LAYER]]
                event.layer = layer.name
                event.label = layer.labels[words[offset + EVENT_LABEL]]
                event.began = words[offset + EVENT_KIND] != END
                event.ended = words[offset + EVENT_KIND] != BEGIN
                event.start = words[offset + EVENT_START]
                event.end = words[offset + EVENT_END]
                event.decided = words[offset + _DECIDED]
                event.score = words[offset + EVENT_SCORE]
                event.reason = words[offset + EVENT_REASON]
                event.count = words[offset + EVENT_SUBJECT] if layer.kind == "states" else 0
                event.subject = words[offset + EVENT_SUBJECT] - event.count
                self._remove_entry(offset)
                self._deliver(event)
                return True
        return False

    def _remove_entry(self, offset: int) -> None:
        words = self._words
        self.length -= 1
        for index in range(offset, self.length * _ENTRY_WORDS):
            words[index] = words[index + _ENTRY_WORDS]
