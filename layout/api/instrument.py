"""Compile a script so that it reports the end of each simple statement.

That is how a write through `.raw`, and the destructor that a `del` causes, get their own line, and
how blocks get the names of variables. Reading a frame's locals instead would keep objects alive.
"""

from __future__ import annotations

import ast
import re
from types import CodeType

HOOK = "__statement_done__"
"""Called with the statement's line, and with the variables that it assigned as keywords."""
HANDLER_HOOK = "__handler_entered__"
"""Called first in each `except` block."""

_ONE_STEP = re.compile(r"\s*#\s*one step\s*$")
_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Delete, ast.Expr)


class Script(ast.NodeTransformer):
    def __init__(self, source: str, filename: str) -> None:
        self.filename = filename
        self.lines = dict(enumerate(source.rstrip("\n").split("\n"), 1))
        self.one_step: set[int] = set()
        """The lines of the statements that end in the comment `# one step`."""
        self.printing: dict[int, int] = {}
        """Each line of a `print` statement, with that statement's first line."""
        tree = ast.parse(source, filename)
        ast.fix_missing_locations(self.generic_visit(tree))
        self.code: CodeType = compile(tree, filename, "exec", dont_inherit=True)

    def folded(self) -> dict[int, str]:
        """The lines, with what is printed left out: a replay shows that as it comes."""
        return {
            number: re.sub(r"print\(.*", "print(...)", text)
            if number in self.printing
            else _ONE_STEP.sub("", text)
            for number, text in self.lines.items()
            if self.printing.get(number, number) == number
        }

    def visit(self, node: ast.AST) -> ast.AST | list[ast.AST]:
        if isinstance(node, ast.expr):
            return node
        if isinstance(node, ast.ExceptHandler):
            self.generic_visit(node)
            entered = ast.Expr(ast.Call(ast.Name(HANDLER_HOOK, ast.Load()), [], []))
            node.body.insert(0, ast.copy_location(entered, node))
            return node
        value = getattr(node, "value", None)
        is_docstring = isinstance(node, ast.Expr) and isinstance(value, ast.Constant)
        if not isinstance(node, _SIMPLE) or (value is None and not isinstance(node, ast.Delete)):
            return self.generic_visit(node)
        if is_docstring:
            return node
        lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        if _ONE_STEP.search(self.lines[lines[-1]]):
            self.one_step.update(lines)
        if isinstance(value, ast.Call) and getattr(value.func, "id", "") == "print":
            self.printing |= dict.fromkeys(lines, node.lineno)
        targets = [node.target] if isinstance(node, ast.AnnAssign) else getattr(node, "targets", [])
        assigned = {
            name.id: ast.keyword(name.id, ast.Name(name.id, ast.Load()))
            for target in targets
            for name in getattr(target, "elts", [target])
            if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store)
        }
        line = ast.Constant(node.lineno)
        hook = ast.Expr(ast.Call(ast.Name(HOOK, ast.Load()), [line], list(assigned.values())))
        return [node, ast.copy_location(hook, node)]
