"""The array types of kernel parameters. Only the host imports this module; the translators read the type names."""

from collections.abc import Callable, MutableSequence
from typing import TypeAlias

U8: TypeAlias = MutableSequence[int]
I16: TypeAlias = MutableSequence[int]
I32: TypeAlias = MutableSequence[int]

KernelFunction: TypeAlias = Callable[[I16, U8, I32, I16, I16, I16, I32, int], int]
