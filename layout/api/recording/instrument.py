"""Compile a script so that it reports the end of each statement.

The reports are calls written into the syntax tree. `sys.settrace` would do the same, but there is
only one such hook, and a debugger or coverage may have it.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any, TypeGuard

HOOKS = "__trace__"
"""The global whose methods are called. `Hooks` in recorder.py says what each is for."""

_ONE_STEP = re.compile(r"\s*#\s*one step\s*$")
_EMPTY = re.compile(r"(torch\.|new_)empty(_like|_strided|_permuted)?|resize(_as)?_")
_LEGACY = re.compile(r"torch\.[A-Za-z]*Tensor")
_IN_PLACE = re.compile(r"[a-z]\w*_")
_KEEPS_VALUES = {
    *("clone", "contiguous", "detach", "expand", "flatten", "permute", "reshape", "squeeze"),
    *("t", "to", "transpose", "unsqueeze", "view"),
}


@dataclass(frozen=True)
class Statement:
    """A simple statement, or the head of a compound one."""

    line: int
    """Where it starts, if it has several lines."""
    kind: str
    """`simple`, `print`, `entry` for the start of a function, or else `head`."""
    variables: frozenset[str]
    paths: tuple[str, ...]
    """What it reads, changes or deletes, such as `model.weight` and then `model`."""
    assigned: tuple[str, ...] = ()
    origin: str = ""
    """Where the values of new data are from, if that is plain: a path, or `*` for nowhere."""


class Script(ast.NodeTransformer):
    def __init__(self, source: str, filename: str) -> None:
        self.filename = filename
        self.lines = dict(enumerate(source.rstrip("\n").split("\n"), 1))
        self.statements: list[Statement] = []
        self.at_line: dict[int, Statement] = {}
        """The statement that each line is part of, or the first if there are several."""
        self.one_step: set[int] = set()
        """The lines of the statements that end in the comment `# one step`."""
        # `ast.parse` would drop the docstrings under -OO, from Python 3.14 on.
        parsed = compile(source, filename, "exec", ast.PyCF_ONLY_AST, dont_inherit=True, optimize=0)
        tree = ast.fix_missing_locations(self.generic_visit(parsed))
        assert isinstance(tree, ast.Module)
        self.code: CodeType = compile(tree, filename, "exec", dont_inherit=True, optimize=0)

    def running(self, line: int, last_done: int) -> Statement | None:
        """The statement at a line. Of several with semicolons between, the next to end."""
        pair = self.statements[max(last_done, 0) : last_done + 2]
        if [(each.line, each.kind in ("simple", "print")) for each in pair] == [(line, True)] * 2:
            return pair[1]
        return self.at_line.get(line)

    def printing(self, line: int) -> Statement | None:
        """The `print` statement that a line is part of."""
        statement = self.at_line.get(line)
        return statement if statement and statement.kind == "print" else None

    def folded(self) -> dict[int, str]:
        """The lines, with what is printed left out: a replay shows that as it comes."""
        return {
            number: re.sub(r"print\(.*", "print(...)", text) if start else _ONE_STEP.sub("", text)
            for number, text in self.lines.items()
            if not (start := self.printing(number)) or start.line == number
        }

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.Expr(value=ast.Constant()) | ast.ImportFrom(module="__future__"):
                return node  # Nothing may come before a docstring, or between such imports.
            case ast.Assign() | ast.AnnAssign() | ast.AugAssign() | ast.Delete() | ast.Expr():
                report = self._report(node, self._simple(node))
                if _writes_a_view(node):
                    node.value = self._operand(node.value)
                    self._watch_target(
                        node.targets[0] if isinstance(node, ast.Assign) else node.target
                    )
                    return [node, report]
                return [self.generic_visit(node), report]
            case ast.ImportFrom() | ast.Assert():
                report = self._report(node, self._head(node, "head", node))
                return [self.generic_visit(node), report]
            case ast.Return(value=ast.expr() as value):
                node.value = self._passing(node, value)
            case ast.If() | ast.While():
                test, node.test = self._passing(node, node.test), ast.Constant(True)
                self.generic_visit(node)
                node.test = test
            case ast.For() | ast.AsyncFor():
                statement = self._head(node, "head", node.target, node.iter)
                self._begin(node, statement)
                return [node, self._report(node, statement)]
            case ast.With() | ast.AsyncWith():
                self._begin(node, self._head(node, "head", *node.items))
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                names = frozenset(
                    arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)
                )
                self._begin(node, Statement(node.lineno, "entry", names, ()))
            case ast.ExceptHandler():
                self.generic_visit(node)
                node.body.insert(0, ast.copy_location(ast.Expr(_hook("handling")), node))
            case ast.Call(func=ast.Attribute(attr="view" | "view_as") as callee) if node.args:
                viewed = ast.Constant(ast.unparse(callee.value))
                callee.value = self._operand(callee.value)
                shape = _hook("viewing", viewed, *map(self.visit, node.args))
                node.args = [ast.Starred(shape, ast.Load())]
            case ast.Call(func=ast.Attribute(attr=name) as callee) if _IN_PLACE.fullmatch(name):
                callee.value = self._operand(callee.value)
                node.args = [self._operand(a) if _origin(a) else self.visit(a) for a in node.args]
            case _:
                self.generic_visit(node)
        return node

    def _operand(self, node: ast.expr) -> ast.expr:
        """Torch may refuse a tensor that has no name, and is gone before the error is seen."""
        if isinstance(node, ast.Name):
            return node
        return _hook("operand", ast.Constant(ast.unparse(node)), self.visit(node))

    def _watch_target(self, node: ast.expr) -> None:
        """Python never makes the `x[1:]` of `x[1:] = y`, so only its index can be reported."""
        if isinstance(node, ast.Subscript):
            texts = (ast.Constant(ast.unparse(each)) for each in (node, node.value))
            node.slice = _hook("indexing", *texts, node.slice)
            node.value = node.value if _path(node.value) else self._operand(node.value)

    def _simple(self, node: ast.stmt) -> Statement:
        value, last = getattr(node, "value", None), node.end_lineno or node.lineno
        if _ONE_STEP.search(self.lines.get(last, "")):
            self.one_step.update(range(node.lineno, last + 1))
        is_print = isinstance(value, ast.Call) and getattr(value.func, "id", "") == "print"
        targets = [node.target] if isinstance(node, ast.AnnAssign) else getattr(node, "targets", [])
        assigned = tuple(name.id for name in targets if isinstance(name, ast.Name) and value)
        return self._head(node, "print" if is_print else "simple", node, assigned=assigned)

    def _head(
        self, node: ast.stmt, kind: str, *parts: Any, assigned: tuple[str, ...] = ()
    ) -> Statement:
        paths = tuple(dict.fromkeys(path for part in parts for path in _paths(part)))
        nodes = [each for part in parts for each in ast.walk(part)]
        variables = frozenset(
            each.id if isinstance(each, ast.Name) else each.asname or each.name
            for each in nodes
            if isinstance(each, ast.Name | ast.alias)
        )
        origin = _origin(getattr(node, "value", None))
        statement = Statement(node.lineno, kind, variables, paths, assigned, origin)
        for line in range(node.lineno, getattr(parts[-1], "end_lineno", node.lineno) + 1):
            self.at_line.setdefault(line, statement)
        return statement

    def _passing(self, node: ast.stmt, value: ast.expr) -> ast.expr:
        """Only a call can do anything to a tensor on the way to `value`."""
        statement = self._head(node, "head", value)
        if not any(isinstance(each, ast.Call | ast.NamedExpr) for each in ast.walk(value)):
            return value
        return self._report(value, statement, self.visit(value)).value

    def _begin(self, node: Any, statement: Statement) -> None:
        """Report as the body starts."""
        self.generic_visit(node)
        has_docstring = statement.kind == "entry" and ast.get_docstring(node) is not None
        node.body.insert(has_docstring, self._report(node, statement))

    def _report(self, where: ast.AST, statement: Statement, *value: ast.expr) -> ast.Expr:
        self.statements.append(statement)
        call = _hook("done", ast.Constant(len(self.statements) - 1), *value)
        report = ast.copy_location(ast.Expr(call), where)
        report.end_lineno, report.end_col_offset = report.lineno, report.col_offset
        return report


def _hook(method: str, *arguments: ast.expr) -> ast.Call:
    hook = ast.Attribute(ast.Name(HOOKS, ast.Load()), method, ast.Load())
    call = ast.Call(hook, list(arguments), [])
    return ast.copy_location(call, arguments[-1]) if arguments else call


def _paths(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.AugAssign):
        yield from filter(None, [_path(node.target)])
    is_target = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    if not is_target and (path := _path(node)):
        yield path
    for child in ast.iter_child_nodes(node):
        yield from _paths(child)


def _path(node: ast.AST | None) -> str:
    """The text of a variable with any attributes and constant subscripts. Empty for all else."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=value, attr=name) if start := _path(value):
            return f"{start}.{name}"
        case ast.Subscript(value=value, slice=ast.Constant(value=key)) if start := _path(value):
            return f"{start}[{key!r}]"
    return ""


def _writes_a_view(node: ast.stmt) -> TypeGuard[ast.Assign | ast.AugAssign]:
    """As `x += x.t()` and `x[1:] = x[:-1]` do."""
    match node:
        case ast.AugAssign(value=value) | ast.Assign(targets=[ast.Subscript()], value=value):
            return bool(_origin(value))
    return False


def _origin(node: ast.AST | None) -> str:
    match node:
        case ast.Call(func=callee, args=[value, *_]) if _path(callee).endswith("Parameter"):
            return _origin(value)
        case ast.Call(func=callee, args=[ast.Constant(value=int()), *_]) if _LEGACY.fullmatch(
            _path(callee)
        ):
            return "*"
        case ast.Call(func=ast.Attribute(value=value, attr=method)):
            if _EMPTY.fullmatch(f"torch.{method}" if _path(value) == "torch" else method):
                return "*"
            return _origin(value) if method in _KEEPS_VALUES else ""
        case ast.Subscript(value=value) if not _path(node):
            return _origin(value)
    return _path(node)
