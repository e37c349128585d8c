"""The translators' representation of one kernel function."""

import ast
from dataclasses import dataclass

ARRAY_TYPES = ("U8", "I16", "I32")
BUILTIN_NAMES = ("min", "max", "abs", "range")


@dataclass(frozen=True)
class KernelDefinition:
    name: str
    arguments: dict[str, str]  # maps a parameter's name to "int" or one of ARRAY_TYPES
    returns_value: bool
    body: list[ast.stmt]

    def list_nodes(self) -> list[ast.AST]:
        return [node for statement in self.body for node in ast.walk(statement)]

    def find_assigned_names(self) -> set[str]:
        return {node.id for node in self.list_nodes() if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}

    def find_local_names(self) -> list[str]:
        return sorted(self.find_assigned_names() - set(self.arguments))

    def find_loaded_names(self) -> set[str]:
        return {node.id for node in self.list_nodes() if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}

    def find_helper_calls(self) -> list[ast.Call]:
        return [
            node
            for node in self.list_nodes()
            if isinstance(node, ast.Call) and get_callee_name(node) not in BUILTIN_NAMES
        ]


def get_callee_name(call: ast.Call) -> str:
    return ast.unparse(call.func)


def find_written_arrays(function: KernelDefinition, functions: dict[str, KernelDefinition]) -> set[str]:
    """Return the array parameters that `function` writes to, directly or through a helper."""
    stores = [
        node for node in function.list_nodes() if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
    ]
    written = {ast.unparse(node.value) for node in stores}
    for call in function.find_helper_calls():
        helper = functions[get_callee_name(call)]
        helper_written = find_written_arrays(helper, functions)
        written |= {
            ast.unparse(operand)
            for name, operand in zip(helper.arguments, call.args, strict=True)
            if name in helper_written
        }
    return written


def format_python_body(statements: list[ast.stmt]) -> str:
    module = ast.fix_missing_locations(ast.Module(statements, []))
    return "".join(f"    {line}\n" for line in ast.unparse(module).splitlines())
