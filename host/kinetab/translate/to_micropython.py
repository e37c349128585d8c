"""Generates board source: kernels as viper or plain Python, and other modules without their host-only code."""

import ast
import importlib
from pathlib import Path

from kinetab.translate.function import KernelDefinition, format_python_body, get_callee_name
from kinetab.translate.inline import inline_helpers
from kinetab.translate.shorten import shorten_private_names
from kinetab.translate.source import ConstantFolder, is_constant, read_kernel

_POINTERS = {"int": "int", "U8": "ptr8", "I16": "ptr16", "I32": "ptr32"}
_BITS = {"I16": 16, "I32": 32}
_HOST_ONLY = ("typing", "collections.abc", "__future__", "kinetab_runtime.kernels.types")


class _SignExtender(ast.NodeTransformer):
    """Adds sign extension to array loads, because viper's pointers load unsigned values."""

    def __init__(self, function: KernelDefinition, word_bits: int) -> None:
        self.shifts = {name: word_bits - _BITS.get(kind, word_bits) for name, kind in function.arguments.items()}

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        shift = self.shifts[ast.unparse(node.value)]
        if not shift or isinstance(node.ctx, ast.Store):
            return node
        return ast.BinOp(ast.BinOp(node, ast.LShift(), ast.Constant(shift)), ast.RShift(), ast.Constant(shift))


def translate_to_viper(kind: str, word_bits: int = 32) -> str:
    entry = inline_helpers(read_kernel(kind))
    sign_extender, used = (
        _SignExtender(entry, word_bits),
        entry.find_loaded_names() | {argument for argument, type_name in entry.arguments.items() if type_name == "int"},
    )
    used |= {ast.unparse(node.value) for node in entry.list_nodes() if isinstance(node, ast.Subscript)}
    arguments = ", ".join(
        f"{argument}: {_POINTERS[type_name]}" if argument in used else argument
        for argument, type_name in entry.arguments.items()
    )
    # Viper infers a variable's type from its first assignment in source order.
    declarations = "".join(f"    {name} = 0\n" for name in entry.find_local_names())
    body = format_python_body([sign_extender.visit(statement) for statement in entry.body])
    return f'BUILD = "viper"\n@micropython.viper\ndef run({arguments}) -> int:\n{declarations}{body}'


def translate_to_plain(kind: str) -> str:
    """Return the kernel as ordinary Python. Helpers get short names, because each distinct name uses heap."""
    functions = read_kernel(kind)
    names = {name: f"_{name}" for name in functions} | {f"{kind}_run": "run"}
    loaded_names = {name for function in functions.values() for name in function.find_loaded_names()}
    # MicroPython finds a global faster than a builtin, which it looks up only after a miss in the globals.
    source = "".join(f"{name} = {name}\n" for name in ("min", "max", "abs") if name in loaded_names)
    source += 'BUILD = "plain"\n'
    for name, function in functions.items():
        for call in function.find_helper_calls():
            call.func = ast.Name(names[get_callee_name(call)], ast.Load())
        source += f"def {names[name]}({', '.join(function.arguments)}):\n{format_python_body(function.body)}"
    tree = ast.parse(source)
    _inline_private_constants(tree)
    shorten_private_names(tree, attributes=False)
    return ast.unparse(tree) + "\n"


class _HostCodeStripper(ast.NodeTransformer):
    """Removes typing-only code and imports of runtime constants, whose values it collects in `constants`."""

    def __init__(self) -> None:
        self.constants: dict[str, object] = {}

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        module = node.module or ""
        if module.startswith("kinetab_runtime.") and module not in _HOST_ONLY:
            names = vars(importlib.import_module(module))
            folded = [alias for alias in node.names if is_constant(names.get(alias.name), alias.name)]
            self.constants |= {alias.asname or alias.name: names[alias.name] for alias in folded}
            node.names = [alias for alias in node.names if alias not in folded]
        return node if node.names and module not in _HOST_ONLY else ast.Pass()

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        if ast.unparse(node.test) in ("TYPE_CHECKING", "sys.implementation.name == 'cpython'"):
            return [self.visit(statement) for statement in node.orelse] or ast.Pass()
        return self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> ast.stmt | list[ast.stmt]:
        """Split `a, b = x, y`, which `ast.unparse` would parenthesise, so that MicroPython would allocate a tuple."""
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                read_names = {child.id for child in ast.walk(node.value) if isinstance(child, ast.Name)}
                if all(isinstance(target, ast.Name) and target.id not in read_names for target in targets):
                    return [ast.Assign([target], value) for target, value in zip(targets, values, strict=True)]
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        if node.value is None or ast.unparse(node.annotation) == "TypeAlias":
            return ast.Pass()
        return ast.Assign([node.target], node.value)


def _inline_private_constants(tree: ast.Module) -> None:
    """Replace each private integer constant of a module with its value, which saves heap and a lookup per use."""
    constants: dict[str, object] = {}
    statements = []
    for statement in tree.body:
        match folded := ConstantFolder(constants).visit(statement):
            case ast.Assign([ast.Name(name)], ast.Constant(value)) if name[0] == "_" and is_constant(value, name):
                constants[name] = value
            case _:
                statements.append(folded)
    tree.body = [ConstantFolder(constants).visit(statement) for statement in statements]


def translate_board_module(path: Path) -> str:
    """Return the source of a runtime or firmware module, other than a kernel, in a form that MicroPython imports."""
    stripper = _HostCodeStripper()
    tree = stripper.visit(ast.parse(path.read_text()))
    tree = ConstantFolder(stripper.constants).visit(tree)
    _inline_private_constants(tree)
    shorten_private_names(tree, attributes=path.parent.name != "sensors")  # only the drivers inherit across modules
    return ast.unparse(ast.fix_missing_locations(tree)) + "\n"
