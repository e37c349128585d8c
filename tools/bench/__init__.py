"""Benchmarks. `make bench NAME=x` calls `measure()` of module x, then prints and saves the figures that it returns."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("KINETAB_DATA", ROOT.parent / "shared" / "data")).absolute()

type Figures = dict[str, float | int | str]
