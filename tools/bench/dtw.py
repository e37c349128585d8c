"""The DTW distance matrix against dtaidistance's C, on one thread, and the cost of a streaming cell on a Cortex-M0+."""

from functools import partial

import numpy as np
from dtaidistance import dtw_ndim
from numpy.typing import NDArray

import kinetab
from kinetab.data.conform import conform_recording
from kinetab.learn import dtw
from kinetab.streaming.blocks import assemble_blocks
from tools.bench import Figures
from tools.bench.gestures import WAND_BACKGROUND, load_accelerometer_data
from tools.bench.timing import measure_cpu_time
from tools.board.cost import measure_cost


def _time_against_dtaidistance(sequences: list[NDArray[np.float64]], band: int | None) -> tuple[float, float]:
    """Return the CPU seconds of kinetab and of dtaidistance."""
    window = None if band is None else band + 1
    seconds, matrix = measure_cpu_time(lambda: dtw.distance_matrix(sequences, warping=dtw.Warping(band)))
    run_peer = partial(dtw_ndim.distance_matrix, sequences, window=window, use_c=True, parallel=False)
    peer_seconds, expected = measure_cpu_time(run_peer)
    peer_seconds = min(peer_seconds, measure_cpu_time(partial(run_peer, use_pruning=True))[0])
    np.testing.assert_allclose(matrix, expected, rtol=1e-9)
    return seconds, peer_seconds


def _measure_board_cost() -> Figures:
    """Count all instructions from raw samples to events, and divide them by the number of template cells."""
    model = kinetab.train(load_accelerometer_data("magic_wand/train"), "dtw", background=WAND_BACKGROUND)
    counts = conform_recording(load_accelerometer_data("magic_wand/stream").recordings[0], model.sensors)
    cost = measure_cost(model, np.vstack(list(assemble_blocks(model, counts))))
    layer = model.layers[0]
    cell_count = len(layer.stages[-1].data) // 4  # three weights and a bias
    cells_per_step = cell_count * float(model.step / layer.period)
    return {
        "instructions_per_cell": cost.mean_step_instructions / cells_per_step,
        "instructions_per_cell_worst_block": cost.max_step_instructions / cells_per_step,
        "instructions_per_second": cost.mean_step_instructions / float(model.step),
        "cells": cell_count,
        "heap_bytes": cost.heap_bytes,
    }


def measure() -> Figures:
    rng = np.random.default_rng(0)
    equal = [rng.normal(size=(150, 3)).cumsum(axis=0) for _ in range(200)]
    unequal = [sequence[: rng.integers(50, 151)] for sequence in equal]
    seconds, peer_seconds = _time_against_dtaidistance(equal, None)
    figures: Figures = {"speedup": peer_seconds / seconds, "seconds": seconds, "dtaidistance_seconds": peer_seconds}
    for name, sequences, band in (("band_15", equal, 15), ("unequal", unequal, None), ("unequal_band_15", unequal, 15)):
        seconds, peer_seconds = _time_against_dtaidistance(sequences, band)
        figures[f"speedup_{name}"] = peer_seconds / seconds
    return figures | _measure_board_cost()
