"""Which statement each instruction of a code object belongs to."""

from __future__ import annotations

import dis
import inspect
import sys
from itertools import pairwise
from types import CodeType

from layout.tracing.script.statements import SourceFile, Statement

_CAN_PAUSE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))


class Code:
    """Maps a code object's instructions to statements. The object stays as Python compiled it."""

    def __init__(self, code: CodeType, source: SourceFile) -> None:
        self.object, self.source = code, source
        instructions = list(dis.get_instructions(code))
        self._prologue = next((each.offset for each in instructions if each.opname == "RESUME"), -1)
        self.statements: dict[int, Statement] = {}
        """By offset."""
        for offset, (line, column) in _positions(code).items():
            if offset > self._prologue and line and (statement := source.at(line, column)):
                self.statements[offset] = statement
        at = self.statements.get
        steps = [(a.offset, b.offset) for a, b in pairwise(instructions)]
        jumps = [(each.offset, each.argval) for each in instructions if each.opcode in _JUMPS]
        self.entrances = {to for origin, to in (*steps, *jumps) if at(to) and at(to) != at(origin)}
        """The offsets at which a statement can begin."""
        firsts = {statement: offset for offset, statement in reversed(self.statements.items())}
        counts = (offset for offset, each in self.statements.items() if each.kind == "count")
        self.counting = set(counts).difference(firsts.values())
        """Those at which a loop over a range comes round, which can do nothing to a tensor."""
        self.quiet: set[int] = set()
        """Those of the statements that have long done nothing to a tensor."""

    def is_resuming(self, offset: int) -> bool:
        """Whether a frame that starts to run here is a generator's that has run before."""
        return bool(self.object.co_flags & _CAN_PAUSE) and offset > self._prologue


def _positions(code: CodeType) -> dict[int, tuple[int | None, int | None]]:
    """The line and column of each instruction. Python 3.10 keeps no columns."""
    if sys.version_info >= (3, 11):
        places = enumerate(code.co_positions())
        return {2 * index: (line, column) for index, (line, _, column, _) in places}
    spans = code.co_lines()
    return {offset: (line, None) for start, end, line in spans for offset in range(start, end, 2)}
