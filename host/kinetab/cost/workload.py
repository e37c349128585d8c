"""Estimates a model's instruction count on a board, without the board.

The kernels' source runs on real samples with a counter before each statement, so no kernel needs a cost formula.
"""

import ast
import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from types import CodeType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import MISSING
from kinetab.cost.board_profiles import get_board_profile
from kinetab.data.conform import conform_recording
from kinetab.data.types import DataSet
from kinetab.errors import KinetabError, Parameter
from kinetab.model.model import Model
from kinetab.streaming.blocks import assemble_blocks
from kinetab.translate.source import read_kernel
from kinetab_runtime.kernels.types import KernelFunction
from kinetab_runtime.recognizer import Recognizer

# Cortex-M0+ instructions, fitted to the emulator; tools/bench/load.py compares the estimate with it.
INSTRUCTIONS_PER_OPERATION = {"native": 1.45, "viper": 6.3}
INSTRUCTIONS_PER_CALL = 3000
_SAMPLE_POSITIONS = 4  # positions in the recording at which steps are counted
_WARM_UP_STEPS = 64  # run uncounted before each position
_MAX_COUNTED_STEPS = 16  # counted at each position
_MAX_COUNTED_OPERATIONS = 500_000  # counting at a position stops after this many
_OPERATION_NODES = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.AugAssign, ast.Call)


@dataclass(frozen=True)
class Workload:
    operations_per_step: float
    calls_per_step: int
    step_seconds: float
    layers: tuple[Workload, ...] = ()  # each layer's workload, in the model's order

    def estimate_instructions_per_second(self, build: str) -> float:
        return (
            self.operations_per_step * INSTRUCTIONS_PER_OPERATION[build] + self.calls_per_step * INSTRUCTIONS_PER_CALL
        ) / self.step_seconds


def _count_operations(*nodes: ast.AST) -> int:
    return sum(isinstance(part, _OPERATION_NODES) for node in nodes for part in ast.walk(node))


def _create_increment(operations: int) -> list[ast.stmt]:
    return ast.parse(f"_counter[0] += {operations}").body if operations else []


def _instrument_statements(body: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Return `body` with a counter increment before each statement and in each loop iteration."""
    result: list[ast.stmt] = []
    for statement in body:
        if isinstance(statement, ast.If):
            result += _create_increment(_count_operations(statement.test))
            statement.body, statement.orelse = (
                _instrument_statements(statement.body),
                _instrument_statements(statement.orelse),
            )
        elif isinstance(statement, ast.While | ast.For):
            operations_per_iteration = _count_operations(statement.test) if isinstance(statement, ast.While) else 2
            statement.body = _create_increment(operations_per_iteration) + _instrument_statements(statement.body)
        else:
            result += _create_increment(_count_operations(statement))
        result.append(statement)
    return result


@cache
def _compile_instrumented_kernel(kind: str) -> CodeType:
    module = ast.parse("")
    for function in read_kernel(kind).values():
        definition: Any = ast.parse(f"def {function.name}({', '.join(function.arguments)}): pass").body[0]
        definition.body = _instrument_statements(copy.deepcopy(function.body))
        module.body.append(definition)
    return compile(ast.unparse(ast.fix_missing_locations(module)), kind, "exec")


def measure_workload(model: Model, blocks: NDArray[np.int16]) -> Workload:
    """Return the mean workload of a step, sampled at a few positions in `blocks`, which has one row per step."""
    counters = [[0] for _ in model.layers]

    def load_instrumented_kernel(kind: str, layer: int) -> KernelFunction:
        namespace: dict[str, Any] = {"_counter": counters[layer]}
        exec(_compile_instrumented_kernel(kind), namespace)
        run: KernelFunction = namespace[f"{kind}_run"]
        return run

    recognizer = Recognizer(model.read_image())
    compiled_calls = recognizer.calls
    kernels = [
        load_instrumented_kernel(stage.kind, index)
        for index, layer in enumerate(model.layers)
        for stage in layer.stages
    ]
    instrumented_calls = [(run, *call[1:]) for run, call in zip(kernels, compiled_calls, strict=True)]
    means = np.zeros(len(counters))
    for position in range(_SAMPLE_POSITIONS):
        first = len(blocks) * (2 * position + 1) // (2 * _SAMPLE_POSITIONS)
        step_count = 0
        for index in range(max(0, first - _WARM_UP_STEPS), min(len(blocks), first + _MAX_COUNTED_STEPS)):
            recognizer.calls = instrumented_calls if index >= first else compiled_calls
            memoryview(recognizer.block)[:] = blocks[index].data
            recognizer.step()
            step_count += index >= first
            if sum(counter[0] for counter in counters) > _MAX_COUNTED_OPERATIONS:
                break
        for index, counter in enumerate(counters):
            means[index] += counter[0] / step_count / _SAMPLE_POSITIONS
            counter[0] = 0
    step = float(model.step)
    layers = tuple(
        Workload(float(mean), len(layer.stages), step) for mean, layer in zip(means, model.layers, strict=True)
    )
    return Workload(float(means.sum()), len(compiled_calls), step, layers)


def estimate_workload(model: Model, dataset: DataSet) -> Workload:
    """Return the workload on the data set's longest recording, excluding its gaps."""
    recording = max(dataset.recordings, key=lambda recording: recording.end - recording.start)
    counts = conform_recording(recording, model.sensors, allow_absent=len(model.sensors) > 1)
    blocks = np.concatenate([batch for batch in assemble_blocks(model, counts) if not isinstance(batch, int)])
    is_present = (blocks != MISSING).any(axis=1)
    return measure_workload(model, blocks[is_present] if is_present.any() else blocks)


def require_model_fits_board(model: Model, dataset: DataSet, board: str) -> None:
    """Raise if `model` needs more RAM or processor time than `board` has."""
    profile = get_board_profile(board)
    workload = estimate_workload(model, dataset)
    if violation := profile.find_limit_violation(model, workload.estimate_instructions_per_second(profile.build)):
        layer_costs = ", ".join(
            f"{layer.name}: {sum(stage.size_bytes for stage in layer.stages)} bytes of tables and "
            f"{profile.estimate_load(part.estimate_instructions_per_second(profile.build)):.1%} of the processor"
            for layer, part in zip(model.layers, workload.layers, strict=True)
        )
        raise KinetabError(
            t"the model {violation} ({layer_costs}); lower {Parameter('max_bytes')}, select fewer "
            t"{Parameter('channels')}, or try {Parameter('search')}"
        )
