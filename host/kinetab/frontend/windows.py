"""Features that span several frames, as expressions over a front end's columns, and the stage that computes them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from kinetab.model.layers import Stage, pack_words
from kinetab_runtime.kernels import windows as kernel

_WINDOW_NAMES = {
    kernel.MEAN: "mean",
    kernel.DELAY: "before",
    kernel.MAXIMUM: "max",
    kernel.MINIMUM: "min",
    kernel.EXPONENTIAL_MEAN: "trend",
}
_BINARY_FORMATS = {
    kernel.DIFFERENCE: "({} - {})",
    kernel.ABSOLUTE_DIFFERENCE: "|{} - {}|",
    kernel.SUM: "({} + {})",
    kernel.RATIO: "{} / {}",
}


@dataclass(frozen=True)
class Feature:
    """A front end's column, or an operation of the windows kernel. A `length` is a power of two, in frames."""

    operation: int | None  # None for a column
    operands: tuple[Feature, ...]
    argument: int  # the column index, or the window length

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.operation, self.operands, self.argument))

    @staticmethod
    def from_column(index: int) -> Feature:
        return Feature(None, (), index)

    def rolling_mean(self, length: int) -> Feature:
        return Feature(kernel.MEAN, (self,), length) if length > 1 else self

    def exponential_mean(self, length: int) -> Feature:
        return Feature(kernel.EXPONENTIAL_MEAN, (self,), length)

    def shift(self, length: int) -> Feature:
        return Feature(kernel.DELAY, (self,), length)

    def rolling_max(self, length: int) -> Feature:
        return Feature(kernel.MAXIMUM, (self,), length) if length > 1 else self

    def rolling_min(self, length: int) -> Feature:
        return Feature(kernel.MINIMUM, (self,), length) if length > 1 else self

    def abs_difference(self, other: Feature) -> Feature:
        return Feature(kernel.ABSOLUTE_DIFFERENCE, (self, other), 0)

    def absolute(self) -> Feature:
        return self.abs_difference(self - self)

    def __add__(self, other: Feature) -> Feature:
        return Feature(kernel.SUM, (self, other), 0)

    def __sub__(self, other: Feature) -> Feature:
        return Feature(kernel.DIFFERENCE, (self, other), 0)

    def __truediv__(self, other: Feature) -> Feature:
        return Feature(kernel.RATIO, (self, other), 0)

    def iter_subexpressions(self) -> Iterator[Feature]:
        """Yield every subexpression after its operands, ending with this feature."""
        for operand in self.operands:
            yield from operand.iter_subexpressions()
        yield self

    def format_expression(self, column_names: Sequence[str], period: float) -> str:
        """Return the feature's name for users, with window lengths in seconds, given the frame `period`."""
        operands = [operand.format_expression(column_names, period) for operand in self.operands]
        if self.operation is None:
            return column_names[self.argument]
        if self == self.operands[0].absolute():
            return f"abs({operands[0]})"
        if self.operation in _BINARY_FORMATS:
            return _BINARY_FORMATS[self.operation].format(*operands)
        return f"{_WINDOW_NAMES[self.operation]}({operands[0]}, {self.argument * period:g} s)"


def generate_default_features(columns: Sequence[Feature]) -> Iterator[Feature]:
    """Yield candidate features that suit any column."""
    for column in columns:
        yield column
        yield from (column.rolling_mean(4), column.exponential_mean(8), column.rolling_max(4), column.rolling_min(4))
        yield from (column - column.shift(2), column.abs_difference(column.shift(1)).rolling_mean(4), column.shift(1))


def build_windows_stage(features: Sequence[Feature], width: int) -> tuple[Stage, list[int]]:
    """Return the stage that appends `features` to rows of `width` columns, and the output column of each feature."""
    columns = {Feature.from_column(index): index for index in range(width)}
    table: list[int] = []
    for feature in features:
        for node in feature.iter_subexpressions():
            if node not in columns and node.operation is not None:
                is_binary = node.operation in _BINARY_FORMATS
                argument = columns[node.operands[1]] if is_binary else node.argument.bit_length() - 1
                table += [node.operation, columns[node.operands[0]], argument]
                columns[node] = len(columns)
    return Stage("windows", pack_words(table)), [columns[feature] for feature in features]
