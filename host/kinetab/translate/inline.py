"""Inlines a kernel's helpers into one function, because a viper call costs about 300 instructions."""

import ast
import copy

from kinetab.translate.function import KernelDefinition, get_callee_name


def _make_load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _make_assignment(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


class _CallSiteRewriter(ast.NodeTransformer):
    """Rewrites a helper's body for one call site: substitutes its names, and replaces `return` with `break`."""

    def __init__(self, names: dict[str, ast.expr], result: str) -> None:
        self.names = names
        self.result = result

    def visit_Name(self, node: ast.Name) -> ast.expr:
        new = self.names.get(node.id, node)
        return ast.Name(new.id, node.ctx) if isinstance(new, ast.Name) else new

    def visit_Return(self, node: ast.Return) -> list[ast.stmt]:
        return [*([_make_assignment(self.result, self.visit(node.value))] if node.value else []), ast.Break()]


class _Inliner:
    """Inlines the helpers of one function. Methods append the statements that must run first to `output`."""

    def __init__(self, function: KernelDefinition, inlined: dict[str, KernelDefinition]) -> None:
        self.function = function
        self.inlined = inlined
        self.temporary_count = 0

    def allocate_temporary(self) -> str:
        self.temporary_count += 1
        return f"{self.function.name}__{self.temporary_count}"

    def store_temporary(self, node: ast.expr, output: list[ast.stmt]) -> str:
        """Evaluate `node` into a new temporary variable, and return the variable's name."""
        name = self.allocate_temporary()
        output.append(_make_assignment(name, self.lower_expression(node, output)))
        return name

    def lower_to_atom(self, node: ast.expr, output: list[ast.stmt]) -> ast.expr:
        """Return a name or a constant with the value of `node`."""
        return node if isinstance(node, ast.Name | ast.Constant) else _make_load(self.store_temporary(node, output))

    def lower_expression(self, node: ast.expr, output: list[ast.stmt]) -> ast.expr:
        """Return an equivalent expression that contains no helper calls or conditional expressions."""
        match node:
            case ast.Call(ast.Name("abs"), [operand]):
                name = self.store_temporary(operand, output)
                output += ast.parse(f"if {name} < 0: {name} = 0 - {name}").body
                return _make_load(name)
            case ast.Call(ast.Name("min" | "max" as builtin), [first, second]):
                name, other = self.store_temporary(first, output), ast.unparse(self.lower_to_atom(second, output))
                output += ast.parse(f"if {other} {'<' if builtin == 'min' else '>'} {name}: {name} = {other}").body
                return _make_load(name)
            case ast.Call(function, operands) if get_callee_name(node) == "range":
                return ast.Call(function, [self.lower_expression(operand, output) for operand in operands], [])
            case ast.Call(_, operands):
                return self.inline_call(self.inlined[get_callee_name(node)], operands, output)
            case ast.IfExp(test, if_true, if_false):
                name, test = self.allocate_temporary(), self.lower_expression(test, output)
                output.append(
                    ast.If(
                        test,
                        self.lower_block([_make_assignment(name, if_true)]),
                        self.lower_block([_make_assignment(name, if_false)]),
                    )
                )
                return _make_load(name)
            case ast.BoolOp():
                return self.lower_boolean(node, output)
            case ast.Compare(left, [first, *operators], [middle, *rights]) if operators:
                links: list[ast.expr] = [ast.Compare(left, [first], [middle]), ast.Compare(middle, operators, rights)]
                return self.lower_boolean(ast.BoolOp(ast.And(), links), output)
            case ast.Compare(left, operators, [right]):
                return ast.Compare(
                    self.lower_expression(left, output), operators, [self.lower_expression(right, output)]
                )
            case ast.BinOp(left, operator, right):
                return ast.BinOp(self.lower_expression(left, output), operator, self.lower_expression(right, output))
            case ast.UnaryOp(ast.Not(), operand):
                return ast.UnaryOp(ast.Not(), self.lower_expression(operand, output))
            case ast.UnaryOp(operator, operand):
                minuend = ast.Constant(0 if isinstance(operator, ast.USub) else -1)
                return ast.BinOp(minuend, ast.Sub(), self.lower_expression(operand, output))
            case ast.Subscript(array, index, context):
                return ast.Subscript(array, self.lower_expression(index, output), context)
        return node

    def lower_boolean(self, node: ast.BoolOp, output: list[ast.stmt]) -> ast.expr:
        """Lower `and` or `or`. The statements of a later operand run only if short-circuit evaluation reaches it."""
        first = self.lower_expression(node.values[0], output)
        rest_statements: list[ast.stmt] = []
        rest = self.lower_expression(
            node.values[1] if len(node.values) == 2 else ast.BoolOp(node.op, node.values[1:]), rest_statements
        )
        if not rest_statements:
            return ast.BoolOp(node.op, [first, rest])
        name = self.allocate_temporary()
        set_true, set_false = [_make_assignment(name, ast.Constant(1))], [_make_assignment(name, ast.Constant(0))]
        rest_statements.append(ast.If(rest, set_true, set_false))
        output.append(
            ast.If(first, rest_statements, set_false)
            if isinstance(node.op, ast.And)
            else ast.If(first, set_true, rest_statements)
        )
        return _make_load(name)

    def inline_call(self, helper: KernelDefinition, operands: list[ast.expr], output: list[ast.stmt]) -> ast.expr:
        assigned = helper.find_assigned_names()
        names: dict[str, ast.expr] = {
            local: _make_load(local if "__" in local else f"{helper.name}__{local}")
            for local in helper.find_local_names()
        }
        for name, operand in zip(helper.arguments, operands, strict=True):
            names[name] = (
                _make_load(self.store_temporary(operand, output))
                if name in assigned
                else self.lower_to_atom(operand, output)
            )
        result = self.allocate_temporary()
        body: list[ast.stmt] = _CallSiteRewriter(names, result).visit(ast.Module(copy.deepcopy(helper.body), [])).body
        ends_in_return = isinstance(helper.body[-1], ast.Return)
        if ends_in_return:
            body.pop()
        if sum(isinstance(node, ast.Return) for node in helper.list_nodes()) > ends_in_return:
            body = [ast.While(ast.Constant(True), [*body, ast.Break()], [])]
        output += body
        return _make_load(result)

    def lower_statement(self, node: ast.stmt, output: list[ast.stmt]) -> None:
        match node:
            case ast.Assign([target], value):
                value = self.lower_expression(value, output)
                output.append(ast.Assign([self.lower_expression(target, output)], value))
            case ast.AugAssign(ast.Name(name), operator, value):
                output.append(
                    _make_assignment(name, ast.BinOp(_make_load(name), operator, self.lower_expression(value, output)))
                )
            case ast.AugAssign(ast.Subscript(array, index), operator, value):
                index = self.lower_to_atom(index, output)
                total = ast.BinOp(
                    ast.Subscript(array, index, ast.Load()), operator, self.lower_expression(value, output)
                )
                output.append(ast.Assign([ast.Subscript(array, index, ast.Store())], total))
            case ast.If(test, body, if_false):
                output.append(
                    ast.If(self.lower_expression(test, output), self.lower_block(body), self.lower_block(if_false))
                )
            case ast.While(test, body):
                test_statements: list[ast.stmt] = []
                test = self.lower_expression(test, test_statements)
                if test_statements:
                    test_statements.append(ast.If(ast.UnaryOp(ast.Not(), test), [ast.Break()], []))
                output.append(
                    ast.While(
                        ast.Constant(True) if test_statements else test, test_statements + self.lower_block(body), []
                    )
                )
            case ast.For(variable, bounds, body):
                output.append(ast.For(variable, self.lower_expression(bounds, output), self.lower_block(body), []))
            case ast.Return(value):
                output.append(ast.Return(value and self.lower_expression(value, output)))
            case ast.Expr(value):
                self.lower_expression(value, output)
            case _:
                output.append(node)

    def lower_block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        output: list[ast.stmt] = []
        for statement in statements:
            live_count = self.temporary_count
            self.lower_statement(statement, output)
            self.temporary_count = live_count
        return output


def inline_helpers(functions: dict[str, KernelDefinition]) -> KernelDefinition:
    """Return the last function without helper calls, conditional expressions or augmented assignments."""
    inlined: dict[str, KernelDefinition] = {}
    for name, function in functions.items():
        body = _Inliner(function, inlined).lower_block(function.body)
        # Unparse and parse again, so that no AST node has two parents.
        body = ast.parse(ast.unparse(ast.fix_missing_locations(ast.Module(body, [])))).body
        inlined[name] = KernelDefinition(name, function.arguments, function.returns_value, body)
    return list(inlined.values())[-1]
