"""c10::SymInt: one word that is either an integer or a pointer to a node.

An int64_t has no spare bit, so SymInt gives up the quarter of the range that sizes never need:
words below -2^62 are pointers. An integer that really is that low is put in a constant node.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NoReturn

from layout.c10.handle import checked
from layout.c10.machine import Machine
from layout.c10.sym_float import SymFloat
from layout.c10.sym_node import SymNode
from layout.c10.sym_number import SymNumber
from layout.errors import CheckError
from layout.rules import arguments, words


def _quotient(a: int, b: int) -> int:
    """C's division, which rounds toward zero. Both refusals here kill a C++ process."""
    if b == 0:
        raise ZeroDivisionError("SymInt division by zero")
    if (a, b) == (words.INT64_MIN, -1):
        raise OverflowError("INT64_MIN / -1 does not fit in 64 bits, and traps on x86-64")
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


class SymInt(SymNumber):
    """`+ - * / %` are C++'s. Mixing in a float gives a SymFloat."""

    __slots__ = ()
    STRUCT = "SymInt"

    # Construction, copy and move

    @classmethod
    def _of(cls, machine: Machine, value: int) -> SymInt:
        """An integer from -2^62 up is stored as it is, with no allocation."""
        if words.is_pointer(value):
            return cls._promote_to_negative(machine, value)
        self = cls._local(machine)
        self.fields.data_ = value
        return self

    @classmethod
    def _promote_to_negative(cls, machine: Machine, value: int) -> SymInt:
        """This integer's bits would be taken for a pointer, so it moves into a node of its own."""
        if not machine.traits.promotes_negative:
            raise CheckError(f"in torch {machine.release}, a SymInt cannot hold {value} < -2^62")
        return cls._from_node(SymNode._constant(machine, value))

    @classmethod
    def _from_node(cls, node: SymNode) -> SymInt:
        """The word takes over the node's reference, as its address under the tag."""
        self = cls._local(node.machine)
        self.fields.data_ = words.pack(node._release(), node.machine.traits.pointer_tag)
        return self

    @classmethod
    def _convert(cls, machine: Machine, value: Any) -> SymInt:
        """C++'s implicit conversion from an integer."""
        if isinstance(value, SymInt):
            return checked(machine, value, SymInt)
        return cls._of(machine, arguments.int64(value))

    def copy(self) -> SymInt:
        """The copy constructor: the same word, and one more reference if it is a pointer."""
        new = self._local(self.machine)
        new.copy_from(self)
        return new

    def move(self) -> SymInt:
        """The move constructor. It leaves zero here, even in place of a plain integer."""
        new = self._local(self.machine)
        new.fields.data_, self.fields.data_ = self.fields.data_, 0
        return new

    def copy_from(self, other: SymInt | int) -> None:
        """Copy assignment."""
        if not isinstance(other, SymInt):
            return self.move_from(self._convert(self.machine, other))
        if self._address == self._peer(other, SymInt)._address:
            return None
        if other._has_node():
            other._node()._incref()
        # Older releases copy a plain integer straight over a pointer, and so leak its node.
        if other._has_node() or self.machine.traits.copy_assignment_releases_node:
            self._destruct()
        self.fields.data_ = other.fields.data_
        return None

    def move_from(self, other: SymInt) -> None:
        """Move assignment. Unlike the constructor, it zeroes `other` only to take its node."""
        if self._address == self._peer(other, SymInt)._address:
            return
        self._destruct()
        self.fields.data_ = other.fields.data_
        if other._has_node():
            other.fields.data_ = 0

    def release(self) -> SymNode:
        """Hand the node over without touching its count, and leave zero here."""
        if not self._has_node():
            raise CheckError("this SymInt is a plain integer, so it has no node to release")
        node = SymNode._own(self.machine, self._node_address())
        self.fields.data_ = 0
        return node

    def clone(self) -> SymInt:
        """An equal SymInt that shares no node with this one."""
        plain = self._plain()
        if plain is None:
            return self._from_node(self._node()._clone())
        return self._of(self.machine, plain)

    # What the word holds

    @property
    def word(self) -> int:
        """The 64 bits, as an unsigned number."""
        self._check()
        return words.unsigned(self.fields.data_)

    def is_symbolic(self) -> bool:
        """A promoted integer is on the heap, but it is not symbolic."""
        return self._has_node() and self._node().constant_int() is None

    def is_same(self, other: SymInt) -> bool:
        """Equal integers, or the very same node. It never guards."""
        return bool(self.fields.data_ == self._peer(other, SymInt).fields.data_)

    def maybe_as_int(self) -> int | None:
        return self._plain()

    def as_int_unchecked(self) -> int:
        """The word as an integer, even if it is a pointer."""
        return int(self.fields.data_)

    def expect_int(self) -> int:
        plain = self._plain()
        if plain is None:
            raise CheckError(f"expected a plain integer, but this is the expression {self}")
        return plain

    def guard_int(self) -> int:
        """The value in this run. For an expression, that records a guard."""
        plain = self._plain()
        return arguments.int64(int(self._node()._guard())) if plain is None else plain

    def expect_size(self) -> bool:
        """Whether this can be a size. With no hint, that is assumed and recorded."""
        machine = self.machine
        machine.release.require(machine.traits.has_expect_size, "SymInt::expect_size")
        plain = self._plain()
        if plain is not None:
            return plain >= 0
        symbols = machine.symbols
        return symbols.assume(symbols.apply("ge", self._node()._term(), symbols.constant(0)))

    def to_sym_float(self) -> SymFloat:
        plain = self._plain()
        if plain is None:
            return SymFloat._from_node(self._node()._apply("sym_float"))
        return SymFloat._of(self.machine, float(plain))

    __int__ = guard_int

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __str__(self) -> str:
        return str(self._node() if self._has_node() else self.fields.data_)

    # The operators that SymFloat lacks

    def __mod__(self, other: Any) -> Any:
        return self._remainder(self, other)

    def __rmod__(self, other: Any) -> Any:
        return self._remainder(other, self)

    def __floordiv__(self, other: Any) -> NoReturn:
        raise TypeError("a SymInt has C++'s operators, so its integer division is `/`")

    __rfloordiv__ = __floordiv__

    def __neg__(self) -> SymInt:
        """INT64_MIN has no opposite, and stays as it is."""
        self._require_operator("negation")
        plain = self._plain()
        if plain is None:
            return self._from_node(self._node()._apply("neg"))
        return self._of(self.machine, words.signed(-plain))

    def __iadd__(self, other: Any) -> Any:
        return self._in_place("add", other)

    def __imul__(self, other: Any) -> Any:
        return self._in_place("mul", other)

    def __itruediv__(self, other: Any) -> Any:
        self._require_operator("/=")
        return self._in_place("div", other)

    def _remainder(self, left: Any, right: Any) -> Any:
        if not (_is_integer(left) and _is_integer(right)):
            return NotImplemented
        return self._operator("mod", left, right)

    def _in_place(self, op: str, other: Any) -> Any:
        if not _is_integer(other):
            return NotImplemented  # Python goes on to `x = x + other`.
        self.move_from(self._operator(op, self, other))
        return self

    def _operands(self, left: Any, right: Any) -> tuple[Any, Any] | None:
        if _is_integer(left) and _is_integer(right):
            return self._convert(self.machine, left), self._convert(self.machine, right)
        if not all(isinstance(each, Real | SymNumber) for each in (left, right)):
            return None
        as_float = self.to_sym_float()
        return as_float._operands(*(as_float if each is self else each for each in (left, right)))

    def _arithmetic(self, op: str, other: SymInt) -> SymInt:
        if op in ("min", "max"):
            self._require_operator(op)
        method, plain = _ARITHMETIC[op]
        return self._binary(method, other, plain, SymInt)

    def _decide(self, op: str, other: SymInt) -> bool:
        a, b = self._plain(), other._plain()
        if a is not None and b is not None:
            return bool(getattr(operator, op)(a, b))
        if self.machine.traits.has_sym_bool:
            return super()._decide(op, other)
        if op == "ne":  # Before SymBool, a comparison asked the resulting node at once.
            return not self._decide("eq", other)
        base = (self if a is None else other)._node()
        return bool(self.wrap_node(base)._apply(op, other.wrap_node(base))._guard())

    def _require_operator(self, what: str) -> None:
        self.machine.release.require(self.machine.traits.has_full_arithmetic, f"{what} for SymInt")

    # The tagged word

    def _has_node(self) -> bool:
        return words.is_pointer(self.fields.data_)

    def _node_address(self) -> int:
        return words.unpack(self.fields.data_, self.machine.traits.pointer_tag)

    def _plain(self) -> int | None:
        if not self._has_node():
            return int(self.fields.data_)
        node = self._node()
        constant = node.constant_int()
        if constant is None and self.machine.traits.folds_constant_nodes:
            value = self.machine.symbols.value(node._term())  # As in s0 - s0.
            return None if value is None else arguments.int64(int(value))
        return constant


def _is_integer(value: object) -> bool:
    return isinstance(value, SymInt | Integral)
