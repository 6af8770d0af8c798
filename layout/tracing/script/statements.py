"""A source file as statements: where each is, and which variables it mentions."""

from __future__ import annotations

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from layout.timeline.copies import Place

_ONE_STEP = re.compile(r"\s*#\s*one step\s*$")
_BODIES = ("body", "orelse", "finalbody", "handlers", "cases")
_Node = ast.stmt | ast.ExceptHandler | ast.match_case


@dataclass(frozen=True, eq=False)
class Statement:
    """A simple statement, or the head of a compound one."""

    place: Place
    """Where it starts, if it has several lines."""
    column: int
    kind: str
    """With no body: `print`, `return` or `simple`. With one: `count` for a range, or `head`."""
    parts: Sequence[ast.AST]
    """All of it but its bodies."""

    @cached_property
    def paths(self) -> tuple[str, ...]:
        """The variables that it reads, changes or deletes: `model.weight`, and then `model`."""
        return tuple(dict.fromkeys(path for part in self.parts for path in _paths(part)))

    @cached_property
    def assigned(self) -> tuple[str, ...]:
        match self.parts:
            case [ast.Assign(targets=targets)]:
                return tuple(each.id for each in targets if isinstance(each, ast.Name))
            case [ast.AnnAssign(target=ast.Name(id=name), value=ast.expr())]:
                return (name,)
        return ()

    def operands_of(self, operator: str) -> list[str]:
        """How it spells an operator's tensors, if just one of its expressions can have run that."""
        found = []
        for node in (node for part in self.parts for node in ast.walk(part)):
            match node:
                case ast.Call(func=ast.Attribute(value=receiver, attr=name)) if name == operator:
                    found.append([receiver, *node.args])
                case ast.AugAssign(target=target, value=value) if operator.endswith("_"):
                    found.append([target, value])
                case ast.Assign(targets=[ast.Subscript() as target]) if operator == "copy_":
                    found.append([target, node.value])
        return list(map(ast.unparse, found[0])) if len(found) == 1 else []


class SourceFile:
    def __init__(self, name: str, lines: Sequence[str]) -> None:
        """Parse a file's lines. Raises SyntaxError or ValueError if they are no Python."""
        self.name = name
        self.lines = {number: line.rstrip("\n") for number, line in enumerate(lines, 1)}
        self.one_step: set[int] = set()
        """The lines of the statements that end in the comment `# one step`."""
        self._at_line: dict[int, list[Statement]] = defaultdict(list)
        with warnings.catch_warnings():  # Python has given them once already.
            warnings.simplefilter("ignore")
            tree = ast.parse("".join(lines), name)
        for node in tree.body:
            self._add(node)

    def at(self, line: int, column: int | None = None) -> Statement | None:
        """The statement at a position. With no column, the last on the line."""
        statements = self._at_line.get(line, [])
        if column is None:
            return statements[-1] if statements else None
        started = (s for s in reversed(statements) if (s.place.line, s.column) <= (line, column))
        return next(started, statements[0] if statements else None)

    def shares(self, line: int) -> bool:
        """Whether a line has parts of several statements."""
        return len(self._at_line.get(line, ())) > 1

    def printing(self, line: int) -> Statement | None:
        """The `print` statement that a line is part of."""
        statement = self.at(line, 0)
        return statement if statement and statement.kind == "print" else None

    def folded(self) -> dict[int, str]:
        """The lines, with what is printed left out: a replay shows that as it comes."""
        return {
            number: re.sub(r"print\(.*", "print(...)", text) if start else _ONE_STEP.sub("", text)
            for number, text in self.lines.items()
            if not (start := self.printing(number)) or start.place.line == number
        }

    def _add(self, node: _Node) -> None:
        inner = [each for body in _BODIES for each in getattr(node, body, ())]
        if isinstance(node, ast.ClassDef):  # Its body is part of it, apart from the methods.
            inner = [each for each in inner if hasattr(each, "body")]
        parts = (
            [each for each in ast.iter_child_nodes(node) if each not in inner] if inner else [node]
        )
        start = node.pattern if isinstance(node, ast.match_case) else node
        placed: list[Any] = [
            e for part in parts for e in ast.walk(part) if hasattr(e, "end_lineno")
        ]
        first = min(each.lineno for each in (start, *placed))
        last = max([start.lineno, *(each.end_lineno for each in placed)])
        kind = _kind(node)
        statement = Statement(Place(self.name, start.lineno), start.col_offset, kind, parts)
        for line in range(first, last + 1):
            self._at_line[line].append(statement)
        if kind not in ("head", "count") and _ONE_STEP.search(self.lines.get(last, "")):
            self.one_step.update(range(first, last + 1))
        for each in inner:
            self._add(each)


def _kind(node: _Node) -> str:
    match node:
        case ast.For(target=ast.Name(id=counter), iter=ast.Call(func=ast.Name(id="range"))):
            names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
            stores = [each for each in names if each.id == counter and type(each.ctx) is ast.Store]
            return "count" if len(stores) == 1 else "head"
        case ast.Return():
            return "return"
        case ast.Expr(value=ast.Call(func=ast.Name(id="print"))):
            return "print"
        case ast.Assign() | ast.AnnAssign() | ast.AugAssign() | ast.Delete() | ast.Expr():
            return "simple"
    return "head"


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
