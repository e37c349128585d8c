"""Replaces a board module's private names with short names that all modules share.

MicroPython interns every distinct name on the heap, at about 20 bytes each, and keeps it after the module is unloaded.
"""

import ast
from collections.abc import Collection

_NAME_FIELDS = {ast.Name: "id", ast.Attribute: "attr", ast.FunctionDef: "name", ast.ClassDef: "name", ast.arg: "arg"}


def _is_private(name: str) -> bool:
    return name.startswith("_") and not name.startswith("__")


def _rename_nodes(tree: ast.AST, names: Collection[str], prefix: str, node_types: Collection[type]) -> None:
    short_names = {name: f"{prefix}{index}" for index, name in enumerate(sorted(names))}
    for node in ast.walk(tree):
        if type(node) in node_types and (name := getattr(node, field := _NAME_FIELDS[type(node)])) in short_names:
            setattr(node, field, short_names[name])


def shorten_private_names(tree: ast.Module, attributes: bool) -> None:
    """Rename private names in place, and private attributes only if `attributes` is set.

    A subclass in another module may use a private attribute, and each module is renamed separately.
    """
    nodes = list(ast.walk(tree))
    keywords = {node.arg for node in nodes if isinstance(node, ast.keyword)}
    for function in nodes:
        if isinstance(function, ast.FunctionDef) and _is_private(function.name):
            arguments = {child.arg for child in function.args.args} - keywords - {"self"}
            _rename_nodes(function, arguments, "a", (ast.Name, ast.arg))
    members = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    members |= {getattr(child, "name", "") for node in nodes if isinstance(node, ast.ClassDef) for child in node.body}
    names = {getattr(node, _NAME_FIELDS[type(node)]) for node in nodes if type(node) in _NAME_FIELDS}
    imported = {child.name for node in nodes if isinstance(node, ast.ImportFrom) for child in node.names}
    kept = imported | (set() if attributes else members)
    _rename_nodes(tree, {name for name in names - kept if _is_private(name)}, "_", _NAME_FIELDS)
