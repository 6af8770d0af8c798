"""c10::intrusive_ptr: shared ownership, with the counts inside the object itself.

All strong references together hold one weak one. When the last strong reference goes, the object
gives up its resources; when the last weak one goes, its own memory is freed.
"""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from layout.abi import Field
from layout.c10.handle import Handle
from layout.c10.machine import Machine
from layout.errors import MemoryFault

if TYPE_CHECKING:
    from typing_extensions import Self

_Target = TypeVar("_Target", bound="Counted")


class Counted(Handle):
    """A handle on an intrusive_ptr_target. If it owns, it is one strong reference."""

    __slots__ = ()

    def use_count(self) -> int:
        return self._count(self.machine.release.strong_count)

    def weak_use_count(self) -> int:
        """Weak references, plus the one that the strong references share."""
        return self._count(self.machine.release.weak_count)

    def copy(self) -> Self:
        """Another strong reference to the same object."""
        return self._own(self.machine, self._incref())

    def weak(self) -> Weak[Self]:
        """A weak reference, which keeps the struct's memory but not what the struct owns."""
        self._add(self.machine.release.weak_count, 1)
        kind: Any = type(self)
        weak: Weak[Self] = _weak_kind(kind)._own(self.machine, self._address)
        return weak

    @classmethod
    def _new(cls, machine: Machine, dynamic_type: str) -> Self:
        """`make_intrusive`: a zeroed object with one reference, for a constructor to fill in.

        malloc: The counts live inside the object, so one allocation serves for both.
        """
        self = cls._own(machine, machine.new(cls._struct_in(machine)))
        self.fields.vptr = machine.vtable(dynamic_type)
        self._add(machine.release.strong_count, 1)
        self._add(machine.release.weak_count, 1)
        return self

    @classmethod
    def _drop(cls, machine: Machine, address: int) -> None:
        """Give up the reference that a field held, if it held one."""
        if address:
            cls._borrow(machine, address)._destruct()

    def _incref(self) -> int:
        """Count one more strong reference, and return the pointer for it to hold."""
        self._add(self.machine.release.strong_count, 1)
        return self._address

    def _release(self) -> int:
        """Hand this handle's reference over to a field, without touching the count."""
        del self.machine.owned[self._key]
        return self._address

    def _destruct(self) -> None:
        """One strong reference fewer; the last one to go takes the object with it."""
        release = self.machine.release
        alone = self._count(release.weak_count) == 1
        if self._add(release.strong_count, -1) == 0:
            if alone and not release.traits.sole_owner_stores_zero:
                self._destruct_members()
                self.machine.heap.free(self._address)
                return
            if not alone:
                self._release_resources()
            self._drop_weak()

    def _drop_weak(self) -> None:
        """The struct's memory has to last as long as any weak reference can look at its counts."""
        if self._add(self.machine.release.weak_count, -1) == 0:
            self._destruct_members()
            self.machine.heap.free(self._address)

    def _release_resources(self) -> None:
        """Free what can be freed while weak references remain."""

    def _destruct_members(self) -> None:
        """The target's own destructor."""

    def _dynamic_type(self) -> str:
        return self.machine.dynamic_type(self.fields.vptr)

    def _virtual(self, method: str) -> str:
        """Look in the vtable, as a virtual call does, and return the class that answers."""
        dynamic_type = self._dynamic_type()
        if observer := self.machine.heap.observer:
            observer.virtual_call(self.block, method)
        return dynamic_type

    def _count(self, field: Field) -> int:
        return field.read(self._bytes)

    def _add(self, field: Field, step: int) -> int:
        memory = self.machine.heap.window(self._address, self.struct.size)
        if self.block.segment == "static":  # The undefined tensor, which is never counted.
            return 1
        count = field.read(memory) + step
        if count < 0:
            raise MemoryFault(f"a reference count drops below zero in {self.block}", self._address)
        field.write(memory, count)
        return count


class Weak(Handle, Generic[_Target]):
    """c10::weak_intrusive_ptr."""

    __slots__ = ()
    _TARGET: type[_Target]

    def use_count(self) -> int:
        return self._target().use_count()

    def weak_use_count(self) -> int:
        return self._target().weak_use_count()

    def expired(self) -> bool:
        return self.use_count() == 0

    def lock(self) -> _Target | None:
        """A strong reference, unless the last one has gone."""
        return None if self.expired() else self._target().copy()

    def _target(self) -> _Target:
        return self._TARGET._borrow(self.machine, self._address)

    def _destruct(self) -> None:
        self._target()._drop_weak()


@cache
def _weak_kind(target: Any) -> Any:
    """`Weak`, instantiated for one target class as the C++ template would be."""
    members = {"__slots__": (), "STRUCT": target.STRUCT, "_TARGET": target}
    return type(f"Weak{target.__name__}", (Weak,), members)
