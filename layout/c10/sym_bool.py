"""c10::SymBool: a truth that may depend on symbols."""

from __future__ import annotations

import operator

from layout.c10.marks import public
from layout.c10.sym_value import GUARDS, ValueBesideNode


class SymBool(ValueBesideNode):
    """`&`, `|` and `~` build expressions. `bool()` guards."""

    __slots__ = ()
    STRUCT = "SymBool"
    DATA_WITH_NODE = False

    @public("SymBool::maybe_as_bool")
    def maybe_as_bool(self) -> bool | None:
        return self.plain()

    @public("SymBool::expect_bool")
    def expect_bool(self) -> bool:
        return bool(self.expected("bool"))

    @public("SymBool::guard_bool", GUARDS)
    def guard_bool(self) -> bool:
        return bool(self.guarded())

    @public("SymBool::sym_and")
    def sym_and(self, other: SymBool | bool) -> SymBool:
        return self.binary("sym_and", self._operand(other), operator.and_, SymBool)

    @public("SymBool::sym_or")
    def sym_or(self, other: SymBool | bool) -> SymBool:
        return self.binary("sym_or", self._operand(other), operator.or_, SymBool)

    @public("SymBool::sym_not")
    def sym_not(self) -> SymBool:
        if (plain := self.plain()) is None:
            return self.from_node(self.unowned_node().apply("sym_not"))
        return self.of(self.machine, not plain)

    __and__ = __rand__ = sym_and
    __or__ = __ror__ = sym_or
    __invert__ = sym_not
    __bool__ = guard_bool
    __hash__ = object.__hash__

    @public("SymBool::operator==", "Compares the two values in this run.")
    def __eq__(self, other: object) -> bool:
        return bool(self) == (bool(other) if isinstance(other, SymBool) else other)

    @public("operator<<", "Prints 0, 1 or the expression.")
    def __str__(self) -> str:
        plain = self.plain()
        return str(self.unowned_node() if plain is None else int(plain))

    def _operand(self, other: object) -> SymBool:
        if isinstance(other, bool):
            return self.of(self.machine, other)
        return self.peer(other, SymBool)

    def plain(self) -> bool | None:
        return None if self.has_node() else bool(self.fields.data_)
