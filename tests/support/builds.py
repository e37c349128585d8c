"""Runs a model on each build of the kernels, so that tests can compare the builds."""

import ast
import platform
import subprocess
from functools import cache

from kinetab.streaming.blocks import assemble_blocks
from kinetab.streaming.recognizer import BlockRecognizer
from kinetab.translate.mpy import build_runtime_files
from kinetab.translate.to_micropython import translate_to_plain
from kinetab_runtime.compiled import load_compiled_kernel
from kinetab_runtime.recognizer import Recognizer
from tests.support import skip_unavailable
from tests.support.boards import require_emulator
from tools.board.replay import create_replay_files, parse_replay_output
from tools.board.unix import find_micropython
from tools.native.module import build_native_module

BOARD_BUILDS = ("native", "viper", "plain")
SMALL_INT_LIMIT = 1 << 30


def run_host_build(model, counts):
    """Return the event records of the Cython build."""
    assert all(type(load_compiled_kernel(kind)).__name__ != "function" for kind in model.stage_kinds), (
        "the Cython build is out of date"
    )
    return list(BlockRecognizer(model).recognise_blocks(assemble_blocks(model, counts)))


_build_cached_module = cache(build_native_module)


def install_runtime(directory, kinds, build):
    """Write the runtime for MicroPython's unix port to `directory`, and return the path of the interpreter."""
    if find_micropython() is None:
        skip_unavailable("needs MicroPython: run `python -m tools.board.unix`")
    if build != "plain" and platform.machine() != "x86_64":
        skip_unavailable("the unix port runs machine code only on x86-64")
    files = build_runtime_files(kinds, "plain" if build == "native" else build, "x64")
    if build == "native":
        require_emulator()  # for MicroPython's sources
        files |= {f"kinetab_runtime/kernels/{kind}.mpy": _build_cached_module(kind, "x64") for kind in kinds}
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return find_micropython()


def run_micropython_build(model, counts, build, directory):
    """Return the event records on MicroPython's unix port, with the heap locked during every step."""
    interpreter = install_runtime(directory, model.stage_kinds, build)
    for name, content in create_replay_files(model, assemble_blocks(model, counts), build).items():
        (directory / name).write_bytes(content)
    result = subprocess.run([interpreter, "main.py"], cwd=directory, capture_output=True, text=True)
    return parse_replay_output(result.stdout + result.stderr)


def _check_range(value):
    assert -SMALL_INT_LIMIT <= value < SMALL_INT_LIMIT, f"{value} is not a small integer on a 32-bit board"
    return value


def _check_minimum(value, minimum):
    assert value >= minimum, f"an index or a division operand is {value}, expected at least {minimum}"
    return value


def _check_shift(value):
    assert 0 <= value < 32, f"a shift count is {value}, expected 0 to 31"
    return value


class _CheckInserter(ast.NodeTransformer):
    def wrap_in_check(self, name, node, *constants):
        return ast.Call(ast.Name(name, ast.Load()), [node, *map(ast.Constant, constants)], [])

    def visit_Subscript(self, node):
        self.generic_visit(node)
        node.slice = self.wrap_in_check("_check_minimum", node.slice, 0)
        return node

    def visit_AugAssign(self, node):
        value = ast.BinOp(ast.parse(ast.unparse(node.target), mode="eval").body, node.op, node.value)
        return self.visit(ast.Assign([node.target], value))

    def visit_BinOp(self, node):
        self.generic_visit(node)
        if isinstance(node.op, ast.FloorDiv | ast.Mod):
            node.left, node.right = (
                self.wrap_in_check("_check_minimum", node.left, 0),
                self.wrap_in_check("_check_minimum", node.right, 1),
            )
        if isinstance(node.op, ast.LShift | ast.RShift):
            node.right = self.wrap_in_check("_check_shift", node.right)
        return self.wrap_in_check("_check_range", node)


@cache
def load_guarded_kernel(kind):
    """Return a kernel that fails where builds could differ: on overflow, an invalid index or signed division."""
    names = {"_check_range": _check_range, "_check_minimum": _check_minimum, "_check_shift": _check_shift}
    exec(
        compile(ast.fix_missing_locations(_CheckInserter().visit(ast.parse(translate_to_plain(kind)))), kind, "exec"),
        names,
    )
    return names["run"]


def run_guarded_build(model, counts):
    recognizer = BlockRecognizer(model)
    recognizer.runtime = Recognizer(model.read_image(), load_guarded_kernel)
    return list(recognizer.recognise_blocks(assemble_blocks(model, counts)))


def assert_builds_agree(model, counts, directory):
    """Assert that all four builds and the guarded build give the same event records, and return the records."""
    expected = run_host_build(model, counts)
    assert run_guarded_build(model, counts) == expected
    for build in BOARD_BUILDS:
        assert run_micropython_build(model, counts, build, directory / build) == expected, build
    return expected
