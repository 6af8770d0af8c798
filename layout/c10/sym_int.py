"""c10::SymInt: one word that is either an integer or a pointer to a node.

An int64_t has no spare bit, so SymInt gives up the quarter of the range that sizes never need:
words below -2^62 are pointers. An integer that really is that low is put in a constant node.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

from layout.c10.handle import checked
from layout.c10.machine import Machine
from layout.c10.marks import constructor, internal, public
from layout.c10.python_sym_int import SymbolicInt
from layout.c10.sym_float import SymFloat
from layout.c10.sym_node import ConstantSymNode, SymNode
from layout.c10.sym_number import SymNumber
from layout.c10.sym_value import GUARDS
from layout.errors import CheckError, undefined
from layout.rules import arguments, words


def _quotient(a: int, b: int) -> int:
    """C's division, which rounds toward zero. Both refusals here kill a C++ process."""
    if b == 0:
        raise undefined(ZeroDivisionError("SymInt division by zero"))
    if (a, b) == (words.INT64_MIN, -1):
        raise undefined(
            OverflowError("INT64_MIN / -1 does not fit in 64 bits, and traps on x86-64")
        )
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_ARITHMETIC: dict[str, tuple[str, Callable[[int, int], int]]] = {
    "add": ("add", lambda a, b: words.signed(a + b)),
    "sub": ("sub", lambda a, b: words.signed(a - b)),
    "mul": ("mul", lambda a, b: words.signed(a * b)),
    "div": ("floordiv", _quotient),
    "mod": ("mod", lambda a, b: a - _quotient(a, b) * b),
    "min": ("sym_min", min),
    "max": ("sym_max", max),
}
"""For each operator, the node's method and the plain function. They round differently."""

_SAME_WORD = "The copy ends up with the same word, so if that is a pointer both share one node."
_FLOORS = "A node's division rounds down, as Python's // does."


class SymInt(SymNumber):
    """`+ - * / %` are C++'s. Mixing in a float gives a SymFloat."""

    __slots__ = ()
    STRUCT = "SymInt"

    # Construction, copy and move

    @classmethod
    @constructor("SymInt::SymInt", write="The integer is stored as it is.")
    def of(cls, machine: Machine, value: int) -> SymInt:
        self = cls.local(machine)
        self.fields.data_ = value
        if self.has_node():
            self.promote_to_negative()
        return self

    @internal("SymInt::promote_to_negative", write="It looks like a pointer, so it goes in a node.")
    def promote_to_negative(self) -> None:
        machine, value, word = self.machine, self.fields.data_, 0
        try:
            if not machine.traits.promotes_negative:
                raise CheckError(
                    f"in torch {machine.release}, a SymInt cannot hold {value} < -2^62"
                )
            node = ConstantSymNode.make(machine, value)
            word = words.pack(node.hand_over(), machine.traits.pointer_tag)
        finally:
            self.fields.data_ = word  # After a throw, the destructor must find nothing to release.

    @classmethod
    @constructor("SymInt::SymInt", write="The word is the node's address, under the tag.")
    def from_node(cls, node: SymNode) -> SymInt:
        self = cls.local(node.machine)
        self.fields.data_ = words.pack(node.hand_over(), node.machine.traits.pointer_tag)
        return self

    @classmethod
    def convert(cls, machine: Machine, value: Any) -> SymInt:
        """C++'s implicit conversion from an integer, or pybind11's from Python's SymInt."""
        if isinstance(value, SymbolicInt):
            return cls.from_node(SymNode.make(machine, value.term))
        if isinstance(value, SymInt):
            return checked(machine, value, SymInt)
        return cls.of(machine, arguments.int64(value))

    @public("SymInt::SymInt(const SymInt&)", "A copy shares any node.", write=_SAME_WORD)
    def copy(self) -> SymInt:
        new = self.local(self.machine)
        new.construct_copy(self)
        return new

    def construct_copy(self, other: SymInt) -> None:
        if other.has_node() and not self.machine.traits.copies_word_first:
            self.move_from(self.from_node(other.to_sym_node()))
            return
        self.fields.data_ = other.fields.data_
        if self.has_node():
            self.unowned_node().retain()

    @public("SymInt::SymInt(SymInt&&)", write="A move takes the word, and zeroes the source.")
    def move(self) -> SymInt:
        new = self.local(self.machine)
        new.fields.data_, self.fields.data_ = self.fields.data_, 0
        return new

    @public("SymInt::operator=(const SymInt&)", "Takes the other's value.", write=_SAME_WORD)
    def copy_from(self, other: SymInt | int) -> None:
        if not isinstance(other, SymInt):
            self.move_from(self.convert(self.machine, other))
        elif self.this != self.peer(other, SymInt).this:
            # Older releases copy a plain integer straight over a pointer, and so leak its node.
            traits, is_node = self.machine.traits, other.has_node()
            if traits.copies_word_first if is_node else traits.copy_assignment_releases_node:
                self.destruct()
            self.construct_copy(other)

    @public("SymInt::operator=(SymInt&&)", write="The word moves. A pointer's source is zeroed.")
    def move_from(self, other: SymInt) -> None:
        if self.this == self.peer(other, SymInt).this:
            return
        self.destruct()
        self.fields.data_ = other.fields.data_
        if other.has_node():
            other.fields.data_ = 0

    @public("SymInt::release", write="The node is handed over uncounted, which leaves zero.")
    def release(self) -> SymNode:
        if not self.has_node():
            raise CheckError("this SymInt is a plain integer, so it has no node to release")
        node = SymNode.own(self.machine, self.node_address())
        self.fields.data_ = 0
        return node

    @public("SymInt::clone", "Gives an equal SymInt that shares no node with this one.")
    def clone(self) -> SymInt:
        if (plain := self.plain()) is None:
            return self.from_node(self.unowned_node().clone())
        return self.of(self.machine, plain)

    # What the word holds

    @staticmethod
    def check_range(value: int) -> bool:
        """Whether a SymInt holds this integer in its own word, with no node."""
        return not words.is_pointer(arguments.int64(value))

    @property
    def word(self) -> int:
        """The 64 bits, as an unsigned number."""
        self.check()
        return words.unsigned(self.fields.data_)

    @public("SymInt::is_symbolic", "A promoted integer is on the heap, but it is not symbolic.")
    def is_symbolic(self) -> bool:
        return self.has_node() and self.unowned_node().constant_int() is None

    @public("SymInt::is_same", "Tests for equal integers, or the very same node. It never guards.")
    def is_same(self, other: SymInt) -> bool:
        return bool(self.fields.data_ == self.peer(other, SymInt).fields.data_)

    @public("SymInt::maybe_as_int")
    def maybe_as_int(self) -> int | None:
        return self.plain()

    @public("SymInt::as_int_unchecked", "Reads the word as an integer, even if it is a pointer.")
    def as_int_unchecked(self) -> int:
        return int(self.fields.data_)

    @public("SymInt::expect_int")
    def expect_int(self) -> int:
        return int(self.expected("integer"))

    @public("SymInt::guard_int", GUARDS)
    def guard_int(self) -> int:
        return arguments.int64(int(self.guarded()))

    @public("SymInt::expect_size", "Can this be a size? With no hint, that is assumed.")
    def expect_size(self) -> bool:
        machine = self.machine
        machine.release.require(machine.traits.has_expect_size, "SymInt::expect_size")
        if (plain := self.plain()) is not None:
            return plain >= 0
        return machine.symbols.expect_size(self.unowned_node().term())

    @public("SymInt::operator SymFloat")
    def to_sym_float(self) -> SymFloat:
        if (plain := self.plain()) is None:
            return SymFloat.from_node(self.unowned_node().apply("sym_float"))
        return SymFloat.of(self.machine, float(plain))

    __int__ = __index__ = guard_int

    @public("SymInt::operator!=")
    def __bool__(self) -> bool:
        return bool(self != 0)

    @public("operator<<(ostream&, SymInt)")
    def __str__(self) -> str:
        return str(self.unowned_node() if self.has_node() else self.fields.data_)

    # The operators that SymFloat lacks

    @public("SymInt::operator%")
    def __mod__(self, other: Any) -> Any:
        return self._remainder(self, other)

    @public("SymInt::operator%")
    def __rmod__(self, other: Any) -> Any:
        return self._remainder(other, self)

    @public("SymInt::operator/", _FLOORS)
    def __floordiv__(self, other: Any) -> Any:
        return self._floor_quotient(self, other)

    @public("SymInt::operator/", _FLOORS)
    def __rfloordiv__(self, other: Any) -> Any:
        return self._floor_quotient(other, self)

    @public("operator-(SymInt)", "Negates. INT64_MIN has no opposite, and stays as it is.")
    def __neg__(self) -> SymInt:
        self._require_operator("negation")
        if (plain := self.plain()) is None:
            return self.from_node(self.unowned_node().apply("neg"))
        return self.of(self.machine, words.signed(-plain))

    @public("SymInt::operator+=")
    def __iadd__(self, other: Any) -> Any:
        return self._in_place("add", other)

    @public("SymInt::operator*=")
    def __imul__(self, other: Any) -> Any:
        return self._in_place("mul", other)

    @public("SymInt::operator/=")
    def __itruediv__(self, other: Any) -> Any:
        self._require_operator("/=")
        return self._in_place("div", other)

    def _remainder(self, left: Any, right: Any) -> Any:
        if not (_is_integer(left) and _is_integer(right)):
            return NotImplemented
        return self.operate("mod", left, right)

    def _floor_quotient(self, left: Any, right: Any) -> Any:
        if not (_is_integer(left) and _is_integer(right)):
            return NotImplemented
        if not any(isinstance(each, SymInt) and each.is_symbolic() for each in (left, right)):
            raise TypeError("a plain SymInt has C++'s operators, so its integer division is `/`")
        return self.operate("div", left, right)

    def _in_place(self, op: str, other: Any) -> Any:
        if not _is_integer(other):
            return NotImplemented  # Python goes on to `x = x + other`.
        self.move_from(self.operate(op, self, other))
        return self

    def operands(self, left: Any, right: Any) -> tuple[Any, Any] | None:
        if _is_integer(left) and _is_integer(right):
            return self.convert(self.machine, left), self.convert(self.machine, right)
        if not all(isinstance(each, Real | SymNumber) for each in (left, right)):
            return None
        as_float = self.to_sym_float()
        return as_float.operands(*(as_float if each is self else each for each in (left, right)))

    def arithmetic(self, op: str, other: SymInt) -> SymInt:
        if op in ("min", "max"):
            self._require_operator(op)
        method, plain = _ARITHMETIC[op]
        return self.binary(method, other, plain, SymInt)

    def decide(self, op: str, other: SymInt) -> bool:
        a, b = self.plain(), other.plain()
        if a is not None and b is not None:
            return bool(getattr(operator, op)(a, b))
        if self.machine.traits.has_sym_bool:
            return super().decide(op, other)
        if op == "ne":  # Before SymBool, a comparison asked the resulting node at once.
            return not self.decide("eq", other)
        return bool(self.combined(op, other).guard())

    def _require_operator(self, what: str) -> None:
        self.machine.release.require(self.machine.traits.has_full_arithmetic, f"{what} for SymInt")

    def to_python(self) -> Any:
        """An int or a SymbolicInt, for an operator that is running on this SymInt's simulator."""
        self.check()
        if not self.machine.in_call:
            raise ValueError("this SymInt belongs to another simulator")
        if (plain := self.plain()) is not None:
            return plain
        return SymbolicInt.unless_plain(self.machine.symbols, self.unowned_node().term())

    # The tagged word

    def has_node(self) -> bool:
        return words.is_pointer(self.fields.data_)

    def node_address(self) -> int:
        return words.unpack(self.fields.data_, self.machine.traits.pointer_tag)

    def plain(self) -> int | None:
        if not self.has_node():
            return int(self.fields.data_)
        node = self.unowned_node()
        constant = node.constant_int()
        if constant is None and self.machine.traits.folds_constant_nodes:
            value = self.machine.symbols.value(node.term())  # As in s0 - s0.
            return None if value is None else arguments.int64(int(value))
        return constant


def _is_integer(value: object) -> bool:
    return isinstance(value, SymInt | Integral)
