"""The base class of every method's settings, and fields that several methods share."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from kinetab.validation import Schema

Orientation = Annotated[
    Literal["fixed", "wrist", "any"],
    Field(description="how the sensor is worn: as in training, on either wrist and either way up, or in any way"),
]
MinScore = Annotated[float, Field(ge=0, le=1, description="the lowest score of an event that is reported")]


class MethodSettings(Schema):
    """A method's settings. A subclass declares each one with its type, default, limits and description.

    A field of this class is a setting of every method.
    """

    @property
    def extra_labels(self) -> tuple[str, ...]:
        """The labels that a layer with these settings reports in addition to those of the training data."""
        return ()

    @property
    def paths(self) -> dict[str, Path]:
        """The settings that name a file or a directory."""
        return {name: value for name, value in self if isinstance(value, Path)}

    @property
    def allows_single_label(self) -> bool:
        """Whether a states layer with these settings is useful with only one label."""
        return False
