"""What SymInt, SymBool and SymFloat share: each is a plain value, or a node that stands for one."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from layout.c10.handle import Handle
from layout.c10.machine import Machine
from layout.c10.sym_node import SymNode
from layout.errors import CheckError, LayoutError

if TYPE_CHECKING:
    from typing_extensions import Self

_Result = TypeVar("_Result", bound="SymValue")


class SymValue(Handle):
    __slots__ = ()

    def is_heap_allocated(self) -> bool:
        """Whether there is a node."""
        return self._has_node()

    def has_hint(self) -> bool:
        return not self._has_node() or self._node().has_hint()

    def to_sym_node(self) -> SymNode:
        """A new strong reference to the node."""
        if not self._has_node():
            raise CheckError(f"this {type(self).__name__} is a plain value, so it has no node")
        return self._node().copy()

    def wrap_node(self, base: SymNode | SymValue) -> SymNode:
        """This value as a node. If it is plain, the symbolic node `base` makes one for it."""
        if isinstance(base, SymValue):
            base = self._peer(base, SymValue).to_sym_node()
        base = self._peer(base, SymNode)
        plain = self._plain()
        return self.to_sym_node() if plain is None else base._wrap(plain)

    def __repr__(self) -> str:
        if self._is_gone():
            return super().__repr__()
        try:
            shown = self._node()._text() if self._has_node() else self._plain()
        except (LayoutError, ValueError):  # Its bytes are garbage.
            return super().__repr__()
        return f"{type(self).__name__}({shown})"

    def _binary(
        self, op: str, other: Self, plain: Callable[[Any, Any], Any], result: type[_Result]
    ) -> _Result:
        """Two plain operands take the fast path. Otherwise both become nodes, and combine."""
        a, b = self._plain(), other._plain()
        if a is not None and b is not None:
            return result._of(self.machine, plain(a, b))
        base = (self if a is None else other)._node()
        return result._from_node(self.wrap_node(base)._apply(op, other.wrap_node(base)))

    def _node(self) -> SymNode:
        return SymNode._borrow(self.machine, self._node_address())

    def _destruct(self) -> None:
        if self._has_node():
            self._node()._destruct()

    # Each subclass stores these in its own way.

    @classmethod
    def _of(cls, machine: Machine, value: Any) -> Self:
        raise NotImplementedError

    @classmethod
    def _from_node(cls, node: SymNode) -> Self:
        """Takes over the reference that `node` holds."""
        raise NotImplementedError

    def _has_node(self) -> bool:
        raise NotImplementedError

    def _node_address(self) -> int:
        raise NotImplementedError

    def _plain(self) -> Any:
        """The value, unless only an expression can give it."""
        raise NotImplementedError


class ValueBesideNode(SymValue):
    """A `data_` and a `ptr_`. With no spare bits to tag, SymBool and SymFloat take two words."""

    __slots__ = ()
    _DATA_WITH_NODE: Any

    def copy(self) -> Self:
        new = self._local(self.machine)
        new.copy_from(self)
        return new

    def move(self) -> Self:
        """The node changes hands; `data_` is copied."""
        new = self._local(self.machine)
        new.move_from(self)
        return new

    def copy_from(self, other: Self) -> None:
        other = self._peer(other, type(self))
        self._assign(other.fields.data_, other.fields.ptr_ and other._node()._incref())

    def move_from(self, other: Self) -> None:
        other = self._peer(other, type(self))
        node, other.fields.ptr_ = other.fields.ptr_, 0
        self._assign(other.fields.data_, node)

    @classmethod
    def _of(cls, machine: Machine, value: Any) -> Self:
        self = cls._local(machine)
        self.fields.data_ = value
        return self

    @classmethod
    def _from_node(cls, node: SymNode) -> Self:
        self = cls._local(node.machine)
        self._assign(cls._DATA_WITH_NODE, node._release())
        return self

    def _assign(self, data: Any, node: int) -> None:
        old = self.fields.ptr_
        self.fields.data_, self.fields.ptr_ = data, node
        SymNode._drop(self.machine, old)

    def _has_node(self) -> bool:
        return bool(self.fields.ptr_)

    def _node_address(self) -> int:
        return int(self.fields.ptr_)
