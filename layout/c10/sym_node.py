"""c10::SymNodeImpl: what a SymInt, SymBool or SymFloat points at when it is not a plain value.

A constant node holds an integer in its own bytes. A symbolic node stands for an expression.
"""

from __future__ import annotations

from typing import Any

from layout.abi import classes
from layout.c10.intrusive_ptr import Counted
from layout.c10.marks import branch, internal, public
from layout.c10.symbols import Term, Value
from layout.errors import CheckError, MemoryFault
from layout.memory.libc import ffi


class SymNode(Counted):
    """A strong reference to a node of either kind."""

    __slots__ = ()
    STRUCT = "SymNodeImpl"

    @public("SymNodeImpl::constant_int", "Gives a constant node's value, and otherwise None.")
    def constant_int(self) -> int | None:
        return self._constant_value()

    @public("SymNodeImpl::has_hint")
    def has_hint(self) -> bool:
        return self.constant_int() is not None or self.term().hint is not None

    @public("SymNodeImpl::str")
    def __str__(self) -> str:
        return self.text()

    def text(self) -> str:
        constant = self._constant_value()
        return str(self.term().expression if constant is None else constant)

    def _constant_value(self) -> int | None:
        if self.dynamic_type() != classes.CONSTANT_NODE:
            return None
        node = ConstantSymNode.borrow(self.machine, self.this)
        return node.struct["value_"].fields[0].read(ffi.buffer(node.fields))

    @internal("SymNodeImpl::SymNodeImpl", write="The node's expression is kept in Python.")
    def construct(self, term: Term) -> None:
        super().construct(classes.PYTHON_NODE)
        self.machine.symbols.terms[self.this] = term

    def term(self) -> Term:
        dynamic_type = self.dynamic_type()
        if dynamic_type == classes.CONSTANT_NODE:
            raise CheckError("a constant node cannot build expressions; only a symbolic one can")
        if dynamic_type != classes.PYTHON_NODE or self.this not in self.machine.symbols.terms:
            raise MemoryFault(f"{self.block} is used as a node, but is not one", self.this)
        return self.machine.symbols.terms[self.this]

    def wrap(self, value: Value) -> SymNode:
        """A plain value as a node of this node's kind, so that the two can be combined."""
        self.term()
        return SymNode.make(self.machine, self.machine.symbols.constant(value))

    @branch(virtual="Only the node's own class knows how to build the new expression.")
    def apply(self, op: str, *others: SymNode) -> SymNode:
        self.virtual(op)
        terms = (node.term() for node in (self, *others))
        return SymNode.make(self.machine, self.machine.symbols.apply(op, *terms))

    def clone(self) -> SymNode:
        return SymNode.make(self.machine, self.term())

    @branch(virtual="The node answers with its hint, and records what that assumes.")
    def guard(self) -> Value:
        self.virtual("guard")
        return self.machine.symbols.guard(self.term())

    @branch(virtual="Only the node knows its hint, and what has been assumed about its symbols.")
    def asked(self, question: str) -> Term:
        """The term, by way of the virtual call with which a SymBool asks `question`."""
        self.virtual(question)
        return self.term()

    def destruct_target(self) -> None:
        self.machine.symbols.terms.pop(self.this, None)


class ConstantSymNode(SymNode):
    """ConstantSymNodeImpl<int64_t>."""

    __slots__ = ()
    STRUCT = "ConstantSymNodeImpl"

    @internal("{0}Impl::{0}Impl", write="The node holds the integer itself.")
    def construct(self, value: Any) -> None:
        Counted.construct(self, classes.CONSTANT_NODE)
        self.struct["value_"].fields[0].write(ffi.buffer(self.fields), value)
