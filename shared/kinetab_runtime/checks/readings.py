"""The `readings` kernel is built like a stage kernel, but it is only for drivers, so an image must not use it."""

from kinetab_runtime.checks import ImageError
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.layout import ROLE_TRANSFORM

ROLE = ROLE_TRANSFORM


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    raise ImageError("the image is invalid: readings is not a stage kind")
