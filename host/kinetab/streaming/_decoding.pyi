from collections.abc import Iterable
from fractions import Fraction
from typing import Any

class RecordDecoder[EventT]:
    def __init__(
        self, event_type: type[EventT], layers: Iterable[tuple[Any, ...]], tick: Fraction, origin: float
    ) -> None: ...
    def decode(self, record: tuple[int, ...]) -> EventT: ...
