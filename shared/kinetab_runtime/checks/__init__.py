"""One module per stage kind, which verifies that a stage's tables keep its kernel's array accesses in bounds.

Each module defines `ROLE` and `check_stage(table, data, max_rows)`, where `max_rows` is the largest number of frames in
one step. The function returns the length of `state`, the length of `work`, and the number of output columns or, for a
decoder, the largest number of events in one step or flush.
"""


class ImageError(ValueError):
    """An image that is damaged, or that this runtime cannot run."""


def require(condition: object, reason: str) -> None:
    """Raise ImageError with `reason` unless `condition` is true."""
    if not condition:
        raise ImageError("the image is invalid: " + reason)
