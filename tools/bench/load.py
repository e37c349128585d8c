"""The host's estimate of a model's instructions, compared with the count on the emulated Cortex-M0+."""

import numpy as np

from kinetab import load_dataset, train
from kinetab.cost.workload import measure_workload
from kinetab.data.conform import conform_recording
from kinetab.streaming.blocks import assemble_blocks
from tools.bench import DATA, Figures
from tools.board.cost import measure_cost

CASES = (
    ("hapt", "crf"),
    ("shoulder_watch", "hmm"),
    ("gyronics", "dtw"),
    ("gyronics", "gesture-hmm"),
    ("fsdd", "gesture-hmm"),
)
BLOCK_COUNT = 300


def measure() -> Figures:
    figures: Figures = {}
    for name, method in CASES:
        dataset = load_dataset(load_dataset(DATA / name / "train").recordings[:6])
        model = train(dataset, method)
        parts = assemble_blocks(model, conform_recording(dataset.recordings[0], model.sensors))
        blocks = np.concatenate([part for part in parts if not isinstance(part, int)])[:BLOCK_COUNT]
        workload = measure_workload(model, blocks)
        for build in ("native", "viper"):
            estimate = workload.estimate_instructions_per_second(build) * workload.step_seconds
            figures[f"{name}_{method.replace('-', '_')}_{build}_ratio"] = (
                estimate / measure_cost(model, blocks, build).mean_step_instructions
            )
    return figures
