"""Reads a kernel's source: its `run` function and the helpers that it calls, with constants folded into literals."""

import ast
import copy
import importlib
from functools import cache
from pathlib import Path
from typing import TypeGuard

import kinetab_runtime
from kinetab.translate.function import KernelDefinition, get_callee_name
from kinetab.translate.subset import check_subset

RUNTIME_DIRECTORY = Path(kinetab_runtime.__file__).parent


def list_kernel_kinds() -> list[str]:
    """Return every kind that has a check module. The other modules in `kernels` contain only helpers."""
    return sorted(path.stem for path in (RUNTIME_DIRECTORY / "checks").glob("[a-z]*.py"))


def get_module_path(module: str) -> Path:
    return Path(str(importlib.import_module(module).__file__))


def is_constant(value: object, name: str) -> TypeGuard[int]:
    return name.isupper() and type(value) is int


class ConstantFolder(ast.NodeTransformer):
    """Replaces upper-case integer constants, and expressions that contain only constants, with literals."""

    def __init__(self, names: dict[str, object]) -> None:
        self.values = {name: value for name, value in names.items() if is_constant(value, name)}

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if isinstance(node.ctx, ast.Load) and node.id in self.values:
            return ast.copy_location(ast.Constant(self.values[node.id]), node)
        return node

    def _fold_operation(self, node: ast.BinOp | ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        operands = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        if all(isinstance(operand, ast.Constant) and type(operand.value) is int for operand in operands):
            value = eval(compile(ast.fix_missing_locations(ast.Expression(node)), "constant", "eval"), {})
            return ast.copy_location(ast.Constant(value), node)
        return node

    visit_BinOp = visit_UnaryOp = _fold_operation


@cache
def _parse_definitions(module: str) -> dict[str, ast.FunctionDef]:
    tree = ast.parse(get_module_path(module).read_text())
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


def _collect_function(module: str, name: str, functions: dict[str, KernelDefinition]) -> str:
    """Add function `name` to `functions`, after its helpers, and return its name prefixed with its module's."""
    qualified_name = f"{module.rpartition('.')[2]}_{name}"
    if qualified_name not in functions:
        names = vars(importlib.import_module(module))
        node = ConstantFolder(names).visit(copy.deepcopy(_parse_definitions(module)[name]))
        body = node.body[1:] if ast.get_docstring(node) else node.body
        arguments = {argument.arg: ast.unparse(argument.annotation) for argument in node.args.args}
        function = KernelDefinition(qualified_name, arguments, ast.unparse(node.returns) == "int", body)
        for call in function.find_helper_calls():
            helper = names.get(get_callee_name(call))
            if helper is None:
                raise SyntaxError(f"{module}, line {call.lineno}: kernels cannot call {get_callee_name(call)}")
            call.func = ast.Name(_collect_function(helper.__module__, helper.__name__, functions), ast.Load())
        functions[qualified_name] = function
    return qualified_name


def read_kernel(kind: str) -> dict[str, KernelDefinition]:
    """Return the kernel's functions by name, callees before callers, so that `KIND_run` is last."""
    functions: dict[str, KernelDefinition] = {}
    _collect_function(f"kinetab_runtime.kernels.{kind}", "run", functions)
    check_subset(functions)
    return functions
