"""c10::SymBool: a truth that may depend on symbols."""

from __future__ import annotations

import operator

from layout.c10.sym_value import ValueBesideNode
from layout.errors import CheckError


class SymBool(ValueBesideNode):
    """`&`, `|` and `~` build expressions. `bool()` guards."""

    __slots__ = ()
    STRUCT = "SymBool"
    _DATA_WITH_NODE = False

    def maybe_as_bool(self) -> bool | None:
        return self._plain()

    def expect_bool(self) -> bool:
        plain = self._plain()
        if plain is None:
            raise CheckError(f"expected a plain bool, but this is the expression {self}")
        return plain

    def guard_bool(self) -> bool:
        """The value in this run. For an expression, that records a guard."""
        plain = self._plain()
        return bool(self._node()._guard()) if plain is None else plain

    def sym_and(self, other: SymBool | bool) -> SymBool:
        return self._binary("sym_and", self._operand(other), operator.and_, SymBool)

    def sym_or(self, other: SymBool | bool) -> SymBool:
        return self._binary("sym_or", self._operand(other), operator.or_, SymBool)

    def sym_not(self) -> SymBool:
        plain = self._plain()
        if plain is None:
            return self._from_node(self._node()._apply("sym_not"))
        return self._of(self.machine, not plain)

    __and__ = __rand__ = sym_and
    __or__ = __ror__ = sym_or
    __invert__ = sym_not
    __bool__ = guard_bool

    def __str__(self) -> str:
        """As C++ streams print it: 0, 1 or the expression."""
        plain = self._plain()
        return str(self._node() if plain is None else int(plain))

    def _operand(self, other: object) -> SymBool:
        if isinstance(other, bool):
            return self._of(self.machine, other)
        return self._peer(other, SymBool)

    def _plain(self) -> bool | None:
        return None if self._has_node() else bool(self.fields.data_)
