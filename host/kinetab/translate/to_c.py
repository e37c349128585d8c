"""Translates kernels to freestanding C99, for the native modules and for export."""

import ast
from collections.abc import Iterable

from kinetab.translate.function import KernelDefinition, find_written_arrays, get_callee_name
from kinetab.translate.source import read_kernel

C_TYPES = {"int": "int32_t ", "U8": "uint8_t *", "I16": "int16_t *", "I32": "int32_t *"}
_OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
    **{ast.USub: "-", ast.Invert: "~", ast.Not: "!", ast.And: "&&", ast.Or: "||"},
}
_FUNCTIONS: dict[type[ast.AST], str] = {ast.LShift: "kt_shift", ast.FloorDiv: "kt_divide", ast.Mod: "kt_remainder"}
_KEYWORDS = frozenset(
    "auto case char const default do double enum extern float goto inline int long register restrict short signed "  # noqa: SIM905
    "sizeof static struct switch typedef union unsigned void volatile".split()
)
PRELUDE = """\
#include <stdint.h>

#ifndef KT_DIVIDE
#define KT_DIVIDE(a, b) ((a) / (b))
#endif
static inline int32_t kt_divide(int32_t a, int32_t b) { return (int32_t)KT_DIVIDE((uint32_t)a, (uint32_t)b); }
static inline int32_t kt_remainder(int32_t a, int32_t b) { return a - kt_divide(a, b) * b; }
static inline int32_t kt_shift(int32_t a, int32_t b) { return (int32_t)((uint32_t)a << b); }
static inline int32_t kt_min(int32_t a, int32_t b) { return a < b ? a : b; }
static inline int32_t kt_max(int32_t a, int32_t b) { return a > b ? a : b; }
static inline int32_t kt_abs(int32_t a) { return a < 0 ? -a : a; }
"""


def _escape_name(name: str) -> str:
    return f"{name}_" if name in _KEYWORDS else name


def _format_boolean(node: ast.expr) -> str:
    # Compilers warn about arithmetic in a boolean context.
    return f"({_format_expression(node)} != 0)" if isinstance(node, ast.BinOp | ast.IfExp) else _format_expression(node)


def _format_expression(node: ast.expr) -> str:
    match node:
        case ast.Constant(int(value)):
            return str(int(value)) if value >= 0 else f"({value})"
        case ast.Name(name):
            return _escape_name(name)
        case ast.Subscript(array, index):
            # The cast is needed on targets with a 16-bit int.
            return f"(int32_t){_format_target(ast.Subscript(array, index))}"
        case ast.UnaryOp(operator, operand):
            inner = _format_boolean(operand) if isinstance(operator, ast.Not) else _format_expression(operand)
            return f"({_OPERATORS[type(operator)]}{inner})"
        case ast.BinOp(left, operator, right) if type(operator) in _FUNCTIONS:
            return f"{_FUNCTIONS[type(operator)]}({_format_expression(left)}, {_format_expression(right)})"
        case ast.BinOp(left, operator, right):
            return f"({_format_expression(left)} {_OPERATORS[type(operator)]} {_format_expression(right)})"
        case ast.Compare(left, operators, rights):
            links = zip([left, *rights], operators, rights, strict=False)
            tests = [
                f"{_format_expression(lhs)} {_OPERATORS[type(op)]} {_format_expression(rhs)}" for lhs, op, rhs in links
            ]
            return f"({' && '.join(tests)})"
        case ast.BoolOp(operator, operands):
            return "(" + f" {_OPERATORS[type(operator)]} ".join(map(_format_boolean, operands)) + ")"
        case ast.IfExp(test, if_true, if_false):
            return f"({_format_boolean(test)} ? {_format_expression(if_true)} : {_format_expression(if_false)})"
        case ast.Call(_, operands):
            return f"kt_{get_callee_name(node)}({', '.join(map(_format_expression, operands))})"
    raise SyntaxError(f"no C for {ast.unparse(node)}")


def _format_target(node: ast.expr) -> str:
    if isinstance(node, ast.Subscript):
        return f"{_format_expression(node.value)}[{_format_unwrapped(node.slice)}]"
    return _format_expression(node)


def _format_unwrapped(node: ast.expr) -> str:
    """Format an expression without its outer parentheses."""
    text = _format_expression(node)
    return text[1:-1] if text[0] == "(" and not isinstance(node, ast.Subscript) else text


def _format_condition(node: ast.expr) -> str:
    return f"{_format_expression(node)} != 0" if isinstance(node, ast.BinOp | ast.IfExp) else _format_unwrapped(node)


def _format_block(statements: list[ast.stmt]) -> list[str]:
    return [f"    {line}" for statement in statements for line in _format_statement(statement)]


def _format_statement(node: ast.stmt) -> list[str]:
    match node:
        case ast.Assign([target], value):
            return [f"{_format_target(target)} = {_format_unwrapped(value)};"]
        case ast.AugAssign(target, operator, value):
            return [f"{_format_target(target)} = {_format_unwrapped(ast.BinOp(target, operator, value))};"]
        case ast.If(test, body, if_false):
            rest = ["} else {", *_format_block(if_false)] if if_false else []
            return [f"if ({_format_condition(test)}) {{", *_format_block(body), *rest, "}"]
        case ast.While(test, body):
            return [f"while ({_format_condition(test)}) {{", *_format_block(body), "}"]
        case ast.For(variable, ast.Call(_, bounds), body):
            start, stop, step = [*([ast.Constant(0)] if len(bounds) == 1 else []), *bounds, ast.Constant(1)][:3]
            name, comparison = _format_expression(variable), "<" if ast.literal_eval(step) > 0 else ">"
            initialiser = f"int32_t {name}_next = {_format_unwrapped(start)}, {name}_stop = {_format_unwrapped(stop)}"
            increment = f"{name}_next += {_format_unwrapped(step)}"
            head = f"for ({initialiser}; {name}_next {comparison} {name}_stop; {increment}) {{"
            return [head, f"    {name} = {name}_next;", *_format_block(body), "}"]
        case ast.Return(value):
            return [f"return {_format_unwrapped(value)};" if value else "return;"]
        case ast.Expr(value):
            return [f"{_format_expression(value)};"]
    return {ast.Break: ["break;"], ast.Continue: ["continue;"], ast.Pass: []}[type(node)]


def format_c_signature(function: KernelDefinition, functions: dict[str, KernelDefinition]) -> str:
    written = find_written_arrays(function, functions)
    arguments = [
        ("" if kind == "int" or name in written else "const ") + C_TYPES[kind] + _escape_name(name)
        for name, kind in function.arguments.items()
    ]
    return f"{'int32_t' if function.returns_value else 'void'} kt_{function.name}({', '.join(arguments)})"


def translate_to_c(kinds: Iterable[str], entry_linkage: str = "static") -> str:
    """Return the C source of the kernels `kinds`, with shared helpers once. Each entry point is `kt_KIND_run`."""
    functions = {name: function for kind in kinds for name, function in read_kernel(kind).items()}
    parts = [PRELUDE]
    for function in functions.values():
        variables = function.find_local_names()
        unread = [name for name in [*function.arguments, *variables] if name not in function.find_loaded_names()]
        linkage = entry_linkage if function.name.endswith("_run") else "static"
        lines = [f"{linkage} {format_c_signature(function, functions)} {{"]
        lines += [f"    int32_t {_escape_name(name)} = 0;" for name in variables]
        lines += [f"    (void){_escape_name(name)};" for name in unread]
        parts.append("\n".join([*lines, *_format_block(function.body), "}\n"]))
    return "\n".join(parts)
