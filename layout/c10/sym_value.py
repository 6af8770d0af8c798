"""What SymInt, SymBool and SymFloat share: each is a plain value, or a node that stands for one."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from layout.c10.handle import Handle
from layout.c10.machine import Machine
from layout.c10.marks import constructor, internal, public
from layout.c10.sym_node import SymNode
from layout.errors import CheckError, LayoutError

if TYPE_CHECKING:
    from typing_extensions import Self

_Result = TypeVar("_Result", bound="SymValue")
GUARDS = "Gives the value in this run. For an expression, that records a guard."
_BESIDE = "data_ is the value, unless ptr_ leads to a node."


class SymValue(Handle):
    __slots__ = ()

    # Each subclass stores its value in its own way, and supplies these methods.
    of: Any
    from_node: Any  # It takes over the reference that the node's handle holds.
    has_node: Callable[..., bool]
    node_address: Callable[..., int]
    plain: Callable[..., Any]  # The value, or None if only an expression can give it.

    @public("{0}::is_heap_allocated", "Tests whether there is a node.")
    def is_heap_allocated(self) -> bool:
        return self.has_node()

    @public("{0}::has_hint")
    def has_hint(self) -> bool:
        return not self.has_node() or self.unowned_node().has_hint()

    @public("{0}::toSymNode", "Gives a new strong reference to the node.")
    def to_sym_node(self) -> SymNode:
        if not self.has_node():
            raise CheckError(f"this {type(self).__name__} is a plain value, so it has no node")
        return self.unowned_node().copy()

    @public("{0}::wrap_node", "Gives this value as a node. If it is plain, `base` makes one.")
    def wrap_node(self, base: SymNode | SymValue) -> SymNode:
        if isinstance(base, SymValue):
            base = self.peer(base, SymValue).to_sym_node()
        base = self.peer(base, SymNode)
        plain = self.plain()
        return self.to_sym_node() if plain is None else base.wrap(plain)

    def text(self) -> str:
        """The value or the expression. Unlike `str`, this is no call that a trace would show."""
        return self.unowned_node().text() if self.has_node() else str(self.plain())

    def __repr__(self) -> str:
        if self.is_gone():
            return super().__repr__()
        try:
            return f"{type(self).__name__}({self.text()})"
        except (LayoutError, ValueError):  # Its bytes are garbage.
            return super().__repr__()

    def binary(
        self, op: str, other: Self, plain: Callable[[Any, Any], Any], result: type[_Result]
    ) -> _Result:
        """Two plain operands take the fast path. Otherwise both become nodes, and combine."""
        a, b = self.plain(), other.plain()
        if a is not None and b is not None:
            return cast(_Result, result.of(self.machine, plain(a, b)))
        return cast(_Result, result.from_node(self.combined(op, other)))

    def combined(self, op: str, other: Self) -> SymNode:
        base = (self if self.plain() is None else other).unowned_node()
        return self.wrap_node(base).apply(op, other.wrap_node(base))

    def unowned_node(self) -> SymNode:
        return SymNode.borrow(self.machine, self.node_address())

    @internal("{0}::~{0}")
    def destruct(self) -> None:
        if self.has_node():
            self.unowned_node().destruct()

    def expected(self, kind: str) -> Any:
        if (plain := self.plain()) is None:
            raise CheckError(f"expected a plain {kind}, but this is the expression {self}")
        return plain

    def guarded(self) -> Any:
        return self.unowned_node().guard() if (plain := self.plain()) is None else plain


class ValueBesideNode(SymValue):
    """A `data_` and a `ptr_`. With no spare bits to tag, SymBool and SymFloat take two words."""

    __slots__ = ()
    DATA_WITH_NODE: Any

    @public("{0}::{0}(const {0}&)", write=_BESIDE)
    def copy(self) -> Self:
        new = self.local(self.machine)
        new.assign(self.fields.data_, self.fields.ptr_ and self.unowned_node().retain())
        return new

    @public("{0}::{0}({0}&&)", "Any node changes hands; data_ is copied.", write=_BESIDE)
    def move(self) -> Self:
        new = self.local(self.machine)
        new.assign(self.fields.data_, self.fields.ptr_)
        self.fields.ptr_ = 0
        return new

    @public("{0}::operator=(const {0}&)", write=_BESIDE)
    def copy_from(self, other: Self) -> None:
        other = self.peer(other, type(self))
        self.assign(other.fields.data_, other.fields.ptr_ and other.unowned_node().retain())

    @public("{0}::operator=({0}&&)", write=_BESIDE)
    def move_from(self, other: Self) -> None:
        other = self.peer(other, type(self))
        node, other.fields.ptr_ = other.fields.ptr_, 0
        self.assign(other.fields.data_, node)

    @classmethod
    @constructor("{0}::{0}", write=_BESIDE)
    def of(cls, machine: Machine, value: Any) -> Self:
        self = cls.local(machine)
        self.fields.data_ = value
        return self

    @classmethod
    @constructor("{0}::{0}", write=_BESIDE)
    def from_node(cls, node: SymNode) -> Self:
        self = cls.local(node.machine)
        self.assign(cls.DATA_WITH_NODE, node.hand_over())
        return self

    def assign(self, data: Any, node: int) -> None:
        old = self.fields.ptr_
        self.fields.data_, self.fields.ptr_ = data, node
        SymNode.drop(self.machine, old)

    def has_node(self) -> bool:
        return bool(self.fields.ptr_)

    def node_address(self) -> int:
        return int(self.fields.ptr_)
