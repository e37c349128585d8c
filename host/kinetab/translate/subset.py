"""Rejects Python constructs whose behaviour would differ between the four builds."""

import ast

from kinetab.translate.function import ARRAY_TYPES, KernelDefinition, find_written_arrays, get_callee_name

_ALLOWED_NODES = (
    *(ast.Assign, ast.AugAssign, ast.If, ast.While, ast.For, ast.Break, ast.Continue, ast.Return, ast.Expr, ast.Pass),
    *(ast.Name, ast.Constant, ast.Subscript, ast.Call, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp),
    *(ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod, ast.LShift, ast.RShift, ast.BitAnd, ast.BitOr, ast.BitXor),
    *(ast.USub, ast.Invert, ast.Not, ast.And, ast.Or, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq),
    *(ast.Load, ast.Store),
)


def _is_boolean(node: ast.AST) -> bool:
    negation = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
    return negation or isinstance(node, ast.Compare | ast.BoolOp)


def _find_violation(
    node: ast.AST, parent: ast.AST | None, function: KernelDefinition, functions: dict[str, KernelDefinition]
) -> str | None:
    is_test = getattr(parent, "test", None) is node or (parent is not None and _is_boolean(parent))
    if _is_boolean(node) and (not is_test or isinstance(parent, ast.Compare)):
        return "a boolean cannot be used as a number; use `1 if ... else 0`"
    match node:
        case ast.Constant(value) if not isinstance(value, int) or not -(1 << 30) <= value < 1 << 30:
            return "a constant must be an integer from -2**30 to 2**30 - 1"
        case ast.Assign(targets) if len(targets) > 1:
            return "an assignment must have exactly one target"
        case ast.Name(name, ast.Store()) if function.arguments.get(name) in ARRAY_TYPES:
            return "an array parameter cannot be reassigned"
        case ast.Compare(_, [_, _, *_], operands) if any(
            isinstance(child, ast.Call) for child in ast.walk(operands[0])
        ):
            return "the middle operand of a chained comparison cannot contain a call"
        case ast.For(orelse=[_, *_]) | ast.While(orelse=[_, *_]):
            return "a loop cannot have an else clause"
        case ast.For(ast.Name(name), ast.Call(ast.Name("range"), bounds), body):
            body_nodes = [child for statement in body for child in ast.walk(statement)]
            if len(bounds) == 3 and not isinstance(bounds[2], ast.Constant):
                return "the step of a range must be a constant"
            if any(
                isinstance(child, ast.Name) and child.id == name and isinstance(child.ctx, ast.Store)
                for child in body_nodes
            ):
                return "a loop's variable cannot be assigned in its body"
        case ast.For():
            return "a for loop must iterate over range()"
        case ast.Call(ast.Name("min" | "max"), operands) if len(operands) != 2:
            return "min and max must have exactly two arguments"
        case ast.Call() if get_callee_name(node) in functions and find_written_arrays(
            functions[get_callee_name(node)], functions
        ):
            is_assigned_to_name = isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Name)
            if not (is_assigned_to_name or is_test or isinstance(parent, ast.Expr | ast.Return)):
                return "a call that writes to an array must be a whole statement, condition or assigned value"
    if isinstance(node, ast.For | ast.While) and function is not list(functions.values())[-1]:
        return (
            "a helper cannot return from a loop"
            if any(isinstance(child, ast.Return) for child in ast.walk(node))
            else None
        )
    return None if isinstance(node, _ALLOWED_NODES) else f"{type(node).__name__} is outside the kernel subset"


def check_subset(functions: dict[str, KernelDefinition]) -> None:
    """Raise SyntaxError at the first construct that is outside the kernel subset."""
    for function in functions.values():
        nodes = function.list_nodes()
        parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        for node in nodes:
            if violation := _find_violation(node, parents.get(node), function, functions):
                raise SyntaxError(f"{function.name}, line {getattr(node, 'lineno', '?')}: {violation}")
