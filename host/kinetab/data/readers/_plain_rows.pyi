from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

def parse_plain_rows(
    text: bytes, separator: bytes, decimal: bytes, column_count: int, outputs: Mapping[int, NDArray[Any]], max_rows: int
) -> int: ...
