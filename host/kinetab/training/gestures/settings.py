"""The settings that both gesture methods have."""

from pathlib import Path

from pydantic import Field

from kinetab.training.settings import MethodSettings, MinScore, Orientation


class GestureSettings(MethodSettings):
    orientation: Orientation = "fixed"
    noise: Path | None = Field(None, strict=False, description="a directory of recordings to mix into training audio")
    min_score: MinScore | None = Field(
        None, description="the lowest score of an event that is reported; by default set from held-out background"
    )
