"""c10::SymNodeImpl: what a SymInt, SymBool or SymFloat points at when it is not a plain value.

A constant node holds an integer in its own bytes. A symbolic node stands for an expression.
"""

from __future__ import annotations

from layout.abi import classes
from layout.c10.intrusive_ptr import Counted
from layout.c10.machine import Machine
from layout.c10.symbols import Term, Value
from layout.errors import CheckError, MemoryFault


class SymNode(Counted):
    """A strong reference to a node of either kind."""

    __slots__ = ()
    STRUCT = "SymNodeImpl"

    def constant_int(self) -> int | None:
        """The value of a constant node; None for a symbolic one."""
        return self._constant_value()

    def has_hint(self) -> bool:
        return self.constant_int() is not None or self._term().hint is not None

    def __str__(self) -> str:
        return self._text()

    def _text(self) -> str:
        constant = self._constant_value()
        return str(self._term().expression if constant is None else constant)

    def _constant_value(self) -> int | None:
        if self._dynamic_type() != classes.CONSTANT_NODE:
            return None
        node = ConstantSymNode._borrow(self.machine, self._address)
        return node.struct["value_"].fields[0].read(node._bytes)

    @classmethod
    def _constant(cls, machine: Machine, value: int) -> SymNode:
        node = ConstantSymNode._new(machine, classes.CONSTANT_NODE)
        node.struct["value_"].fields[0].write(node._bytes, value)
        return node

    @classmethod
    def _symbolic(cls, machine: Machine, term: Term) -> SymNode:
        node = SymNode._new(machine, classes.PYTHON_NODE)
        machine.symbols.terms[node._address] = term
        return node

    def _term(self) -> Term:
        dynamic_type = self._dynamic_type()
        if dynamic_type == classes.CONSTANT_NODE:
            raise CheckError("a constant node cannot build expressions; only a symbolic one can")
        if dynamic_type != classes.PYTHON_NODE or self._address not in self.machine.symbols.terms:
            raise MemoryFault(f"{self.block} is used as a node, but is not one", self._address)
        return self.machine.symbols.terms[self._address]

    def _wrap(self, value: Value) -> SymNode:
        """A plain value as a node of this node's kind, so that the two can be combined."""
        self._term()
        return self._symbolic(self.machine, self.machine.symbols.constant(value))

    def _apply(self, op: str, *others: SymNode) -> SymNode:
        """An operation on a symbolic operand is a virtual call that makes a new node."""
        self._virtual(op)
        terms = (node._term() for node in (self, *others))
        return self._symbolic(self.machine, self.machine.symbols.apply(op, *terms))

    def _clone(self) -> SymNode:
        return self._symbolic(self.machine, self._term())

    def _guard(self) -> Value:
        self._virtual("guard")
        return self.machine.symbols.guard(self._term())

    def _destruct_members(self) -> None:
        self.machine.symbols.terms.pop(self._address, None)


class ConstantSymNode(SymNode):
    """ConstantSymNodeImpl<int64_t>."""

    __slots__ = ()
    STRUCT = "ConstantSymNodeImpl"
