"""Recordings and labels: from users' files to uniformly sampled signals."""

from kinetab.data.loading import load_dataset, load_recording
from kinetab.data.types import DataSet, Recording, Signal, Span

__all__ = ["DataSet", "Recording", "Signal", "Span", "load_dataset", "load_recording"]
