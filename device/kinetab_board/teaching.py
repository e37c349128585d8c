"""Teaching on the board: records takes from the sensors and updates the store in the board's directory."""

from array import array
from collections.abc import Sequence
from typing import TYPE_CHECKING

from kinetab_runtime.layout import CLOCK_MASK

if TYPE_CHECKING:
    from kinetab_board.interface import BoardInterface
    from kinetab_board.sampler import Sampler
    from kinetab_runtime.recognizer import Recognizer


def _require_live_model(board: "BoardInterface") -> "tuple[Recognizer, Sampler]":
    if board.recognizer is None or board.sampler is None:
        raise ValueError("no model is running on the sensors")
    return board.recognizer, board.sampler


def record_take(board: "BoardInterface", seconds: float) -> "array[int]":
    recognizer, sampler = _require_live_model(board)
    word_count = len(sampler.block) * round(seconds / board.seconds(recognizer.image.step_ticks))
    first_step = sampler.steps
    while sampler.read_block():
        pass  # discard the samples that the sensors buffered before the take
    counts = array("h")
    while len(counts) < word_count:
        if sampler.read_block():
            if sampler.gap and counts:
                raise OSError("samples were lost during the take; record it again")
            counts.extend(sampler.block)
        elif sampler.problem:
            raise OSError(sampler.problem)
        else:
            board.system.sleep_ms(sampler.wait_ms)
    board.emit_events(sampler, recognizer.skip((sampler.steps - first_step) & CLOCK_MASK), first_step)
    return counts


def add_gesture(board: "BoardInterface", label: str, takes: Sequence[Sequence[int]], layer: str | None) -> None:
    from kinetab_runtime import teach

    teach.teach(_require_live_model(board)[0], board.directory, label, takes, layer)


def remove_gesture(board: "BoardInterface", label: str) -> None:
    from kinetab_runtime import teach

    teach.forget(_require_live_model(board)[0], board.directory, label)


def restore_gestures(board: "BoardInterface") -> str:
    """Add the stored gestures to the model. Return a warning that names those it cannot use, or ""."""
    from kinetab_runtime import teach

    unused_labels = teach.restore(_require_live_model(board)[0], board.directory)
    return "the model cannot use the taught gestures " + ", ".join(unused_labels) if unused_labels else ""
