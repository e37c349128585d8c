import ast

import pytest

from kinetab.translate.function import KernelDefinition
from kinetab.translate.inline import inline_helpers
from kinetab.translate.mpy import NATIVE_ARCHITECTURES, NATIVE_DIRECTORY, get_native_path
from kinetab.translate.source import list_kernel_kinds
from kinetab.translate.subset import check_subset
from kinetab.translate.to_micropython import translate_board_module
from kinetab_runtime import compiled


def parse_functions(source):
    return {
        node.name: KernelDefinition(node.name, {a.arg: a.annotation.id for a in node.args.args}, True, node.body)
        for node in ast.parse(source).body
    }


def test_the_shipped_native_modules_are_current():
    expected = {
        get_native_path(kind, architecture) for kind in list_kernel_kinds() for architecture in NATIVE_ARCHITECTURES
    }
    assert set(NATIVE_DIRECTORY.rglob("*.mpy")) == expected, "run `make native`"


@pytest.mark.parametrize("kind", list_kernel_kinds())
def test_the_host_runs_the_cython_build(kind):
    assert compiled.load_compiled_kernel(kind).__module__ == f"kinetab_runtime.compiled.{kind}"


def test_outdated_cython_build_is_replaced_by_its_source_with_a_warning(monkeypatch, caplog):
    monkeypatch.setattr(compiled, "compute_source_hash", lambda kind: "edited")
    assert compiled.load_compiled_kernel.__wrapped__("values").__module__ == "kinetab_runtime.kernels.values"
    assert "reinstall" in caplog.text


NESTED_CALLS = """
def clip(v: int, limit: int):
    if v < 0:
        return -v
    v = min(v, limit)
    return v
def increment(x: I32, index: int):
    x[index] += 1
    return x[index]
def run(x: I32, n: int):
    total = clip(clip(n, 3), clip(-n, 5)) + (abs(x[0]) if n > 2 else ~n)
    index = 0
    while index < get_length(n) and clip(x[index], 9) != 4:
        if 0 <= index < 2 or increment(x, index) > 3:
            total += max(index, x[index])
        index += 1
    for i in range(clip(n, 4), 0, -1):
        x[i] -= clip(i, total)
    return total
"""


@pytest.mark.parametrize("n", range(-3, 8))
def test_inlining_preserves_results_and_short_circuit_evaluation(n):
    source = "def get_length(n: int):\n    return min(n, 5)\n" + NESTED_CALLS
    original, inlined = {"I32": list}, {}
    exec(source, original)
    entry = inline_helpers(parse_functions(source))
    exec("def run(x, n):\n" + "\n".join(f"    {line}" for line in ast.unparse(entry.body).splitlines()), inlined)
    first, second = [-2, 7, 3, 1, 9], [-2, 7, 3, 1, 9]
    assert not entry.find_helper_calls()
    assert (inlined["run"](first, n), first) == (original["run"](second, n), second)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("n = n / 2", "Div is outside"),
        ("n = 1.5", "must be an integer"),
        ("n = 1073741824", "must be an integer"),
        ("n = n > 2", "cannot be used as a number"),
        ("x = x", "reassigned"),
        ("n = x[1:2]", "Slice is outside"),
        ("for i in range(0, 9, n): pass", "constant"),
        ("for i in range(n): i = 2", "cannot be assigned"),
        ("n = x[0] + increment(x)", "writes to an array"),
    ],
)
def test_constructs_outside_the_subset_are_rejected(line, message):
    source = f"def increment(x: I32):\n    x[0] += 1\n    return 0\ndef run(x: I32, n: int):\n    {line}\n    return n"
    with pytest.raises(SyntaxError, match=message):
        check_subset(parse_functions(source))


def test_board_module_imports_neither_typing_nor_kernel_constants(tmp_path):
    path = tmp_path / "module.py"
    path.write_text(
        "from typing import Any\nfrom kinetab_runtime.kernels.chain import FORBIDDEN_COST\n"
        "x: Any = FORBIDDEN_COST + 1\n"
    )
    assert translate_board_module(path).split() == ["pass", "pass", "x", "=", "32768"]


def test_shortening_private_names_preserves_behaviour(tmp_path):
    source = """
from os import _exit
_FACTOR = 3
def _scaled(length, extra=0):
    return length * _FACTOR + extra
class Box:
    def __init__(self, width):
        self._width = width
    def _area(self, height):
        return _scaled(self._width * height, extra=1)
    def area(self):
        return self._area(2), _exit.__name__
"""
    for directory, kept in (("runtime", False), ("sensors", True)):
        (path := tmp_path / directory / "module.py").parent.mkdir()
        path.write_text(source)
        exec(text := translate_board_module(path), names := {})
        assert names["Box"](width=5).area() == (31, "_exit")
        assert [name in text for name in ("_FACTOR", "_scaled", "length", "_width", "_area")] == [0, 0, 0, kept, kept]
