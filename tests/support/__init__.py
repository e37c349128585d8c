"""Helpers shared by several test modules."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def skip_unavailable(reason):
    """Skip a test whose tool or data is missing. In CI, fail instead."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
