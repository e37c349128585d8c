"""The speed of reading CSV files, compared with pandas, and how it scales with rows, columns and files."""

import logging
import tempfile
import time
import tracemalloc
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas

from kinetab import KinetabError, load_dataset, load_recording, run, train
from kinetab.data.inspection.description import inspect_data
from kinetab.demo import SHOULDER_WATCH
from tools.bench import Figures

RUN_COUNT = 3


def write_table(path: Path, row_count: int, channel_count: int) -> Path:
    """Write synthetic samples at 50 Hz, with four decimals."""
    values = np.random.default_rng(row_count).normal(size=(min(row_count, 10_000), channel_count))
    rows = [",".join(f"{value:.4f}" for value in row) for row in values]
    header = ",".join(["time", *(f"c{index}" for index in range(channel_count))])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{header}\n" + "".join(f"{row / 50:.2f},{rows[row % len(rows)]}\n" for row in range(row_count)))
    return path


def measure_cpu_seconds(*functions: Callable[[], object]) -> list[float]:
    """Return the lowest CPU time of each function, over all its threads. The functions run in rotation."""
    seconds = np.empty((RUN_COUNT, len(functions)))
    for round_index, index in np.ndindex(seconds.shape):
        start = time.process_time()
        functions[index]()
        seconds[round_index, index] = time.process_time() - start
    return list(map(float, seconds.min(axis=0)))


def measure_peak_bytes(function: Callable[[], object]) -> int:
    """Return the peak of Python's and numpy's allocations. Arrow's buffers hold one segment, and are not counted."""
    tracemalloc.start()
    function()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes


def write_dataset(directory: Path, file_count: int) -> Path:
    for index in range(file_count):
        write_table(directory / ("jab", "lift")[index % 2] / f"{index}.csv", 100 + index % 50, 3)
    return directory


def load_too_wide_table(path: Path) -> None:
    with suppress(KinetabError):
        load_recording(path)
        raise RuntimeError(f"{path} was not rejected")


def measure_run(root: Path) -> Figures:
    """Compare `run` on 5 million rows with a pandas read of them, and its memory with that for a tenth of the rows."""
    short, long = (write_table(root / f"{row_count}.csv", row_count, 3) for row_count in (500_000, 5_000_000))
    model = train(load_dataset(SHOULDER_WATCH / "train", channels="ax,ay,az"))

    def run_model(path: Path) -> None:
        # The synthetic samples have no gravity.
        deque(run(model, path, rename="c0=ax,c1=ay,c2=az", ignore="gravity"), maxlen=0)

    run_seconds, pandas_seconds = measure_cpu_seconds(partial(run_model, long), partial(pandas.read_csv, long))
    memory_ratio = measure_peak_bytes(partial(run_model, long)) / measure_peak_bytes(partial(run_model, short))
    return {"run_seconds": run_seconds, "run_pandas_seconds": pandas_seconds, "run_memory_ratio": memory_ratio}


def measure() -> Figures:
    logging.disable(logging.WARNING)
    figures: Figures = {}
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        large = write_table(root / "large.csv", 1_000_000, 6)
        figures["load_seconds"], figures["pandas_seconds"], figures["pandas_pyarrow_seconds"] = measure_cpu_seconds(
            partial(load_recording, large),
            partial(pandas.read_csv, large),
            partial(pandas.read_csv, large, engine="pyarrow"),
        )
        pairs = {
            "rows": (write_table(root / "short.csv", 100_000, 6), large),
            "columns": (write_table(root / "narrow.csv", 200, 100), write_table(root / "wide.csv", 200, 1000)),
            "files": (write_dataset(root / "few", 50), write_dataset(root / "many", 500)),
        }
        for dimension, paths in pairs.items():
            usual, tenfold = (partial(inspect_data, path) for path in paths)
            usual_seconds, tenfold_seconds = measure_cpu_seconds(usual, tenfold)
            figures[f"{dimension}_tenfold_seconds"] = tenfold_seconds
            figures[f"{dimension}_time_ratio"] = tenfold_seconds / usual_seconds
            figures[f"{dimension}_memory_ratio"] = measure_peak_bytes(tenfold) / measure_peak_bytes(usual)
        figures |= measure_run(root)
        too_wide = write_table(root / "too_wide.csv", 200, 5000)
        (figures["rejection_seconds"],) = measure_cpu_seconds(partial(load_too_wide_table, too_wide))
    return figures
