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

    # With a hint, all of these but one guard as guard_bool does. They differ where there is none.

    @public("SymBool::expect_true", "Guards if there is a hint. With none, it assumes the truth.")
    def expect_true(self) -> bool:
        self._require(self.machine.traits.has_expect_true, "expect_true")
        if (plain := self.plain()) is not None:
            return plain
        return self.machine.symbols.expect_true(self.unowned_node().asked("expect_true"))

    @public("SymBool::guard_size_oblivious", "Guards. With no hint, a size counts as 2 or more.")
    def guard_size_oblivious(self) -> bool:
        self._require(self.machine.traits.has_guard_size_oblivious, "guard_size_oblivious")
        if (plain := self.plain()) is not None:
            return plain
        term = self.unowned_node().asked("guard_size_oblivious")
        return self.machine.symbols.guard_size_oblivious(term)

    @public("SymBool::statically_known_true", "True only if that can be shown. It never guards.")
    def statically_known_true(self) -> bool:
        self._require(self.machine.traits.has_guard_or_default, "statically_known_true")
        if (plain := self.plain()) is not None:
            return plain
        return bool(self.machine.symbols.known(self.unowned_node().asked("statically_known_true")))

    @public("SymBool::guard_or_false", "Guards if there is a hint. What nothing decides is false.")
    def guard_or_false(self) -> bool:
        self._require(self.machine.traits.has_guard_or_default, "guard_or_false")
        return self.guard_or(False)

    @public("SymBool::guard_or_true", "Guards if there is a hint. What nothing decides is true.")
    def guard_or_true(self) -> bool:
        self._require(self.machine.traits.has_guard_or_default, "guard_or_true")
        return self.guard_or(True)

    def guard_or(self, default: bool) -> bool:
        if (plain := self.plain()) is not None:
            return plain
        term = self.unowned_node().asked("guard_or_true" if default else "guard_or_false")
        return self.machine.symbols.guard_or(term, default)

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

    @public("operator<<(ostream&, SymBool)", "Prints 0, 1 or the expression.")
    def __str__(self) -> str:
        plain = self.plain()
        return str(self.unowned_node() if plain is None else int(plain))

    def _require(self, is_present: bool, method: str) -> None:
        self.machine.release.require(is_present, f"SymBool::{method}")

    def _operand(self, other: object) -> SymBool:
        if isinstance(other, bool):
            return self.of(self.machine, other)
        return self.peer(other, SymBool)

    def plain(self) -> bool | None:
        return None if self.has_node() else bool(self.fields.data_)
