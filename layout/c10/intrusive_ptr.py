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
from layout.c10.marks import branch, constructor, internal, public
from layout.errors import MemoryFault
from layout.memory.libc import ffi

if TYPE_CHECKING:
    from typing_extensions import Self

_Target = TypeVar("_Target", bound="Counted")


class Counted(Handle):
    """A handle on an intrusive_ptr_target. If it owns, it is one strong reference."""

    __slots__ = ()

    @classmethod
    @constructor(
        "make_intrusive",
        malloc="The counts live inside the object, so one allocation serves for both.",
        write="The new object has one strong reference, and the weak one that strong ones share.",
        free="The constructor threw, so the object's memory is given back.",
    )
    def make(cls, machine: Machine, *args: Any) -> Self:
        self = cls.borrow(machine, machine.new(cls.struct_in(machine)))
        try:
            self.construct(*args)
        except BaseException:
            self.destruct_target()
            machine.heap.free(self.this)
            raise
        self.set_counts(1)
        return machine.own(self)

    @public("intrusive_ptr::use_count")
    def use_count(self) -> int:
        return self.machine.release.strong_count.read(ffi.buffer(self.fields))

    @public("intrusive_ptr::weak_use_count", "Counts weak references, and one for all the strong.")
    def weak_use_count(self) -> int:
        return self.machine.release.weak_count.read(ffi.buffer(self.fields))

    @public("intrusive_ptr::intrusive_ptr(const intrusive_ptr&)", "Shares the same object.")
    def copy(self) -> Self:
        return self.own(self.machine, self.retain())

    @public("weak_intrusive_ptr::weak_intrusive_ptr", write="A weak reference is counted apart.")
    def weak(self) -> Weak[Self]:
        self._add(self.machine.release.weak_count, 1)
        kind: Any = type(self)
        weak: Weak[Self] = _weak_kind(kind).own(self.machine, self.this)
        return weak

    def __eq__(self, other: object) -> bool:
        """Two references are equal if they lead to one object."""
        if not isinstance(other, Counted):
            return NotImplemented
        return (self.block, self.this) == (other.block, other.this)

    def __hash__(self) -> int:
        return self.this

    # The references that fields hold

    @internal("intrusive_ptr::retain_", write="One more strong reference leads to this object.")
    def retain(self) -> int:
        """Gives the pointer for the new reference to hold."""
        self._add(self.machine.release.strong_count, 1)
        return self.this

    def hand_over(self) -> int:
        """Move this handle's reference into a field, without touching the count."""
        del self.machine.owned[self.key]
        return self.this

    @classmethod
    def drop(cls, machine: Machine, address: int) -> None:
        """Give up the reference that a field held, if it held one."""
        if address:
            cls.borrow(machine, address).destruct()

    @internal("intrusive_ptr::~intrusive_ptr", write="A strong reference has gone.")
    def destruct(self) -> None:
        release, memory = self.machine.release, ffi.buffer(self.fields)
        if self.block.segment == "static":  # The undefined tensor, which is never counted.
            return
        span, sole = self.machine.counts[1]
        if memory[span] == sole and release.traits.sole_owner_stores_zero:
            self._clear_counts()
            self._delete()
        elif self._add(release.strong_count, -1) == 0:
            if release.weak_count.read(memory) == 1:
                self._delete()
            else:
                self.release_resources()
                self.drop_weak()

    @branch("sole owner", write="No other reference exists, so one plain store clears both counts.")
    def _clear_counts(self) -> None:
        self.set_counts(0)

    @branch(write="A weak reference has gone: a real one, or the one that the strong ones shared.")
    def drop_weak(self) -> None:
        if self._add(self.machine.release.weak_count, -1) == 0:
            self._delete()

    @branch(free="No reference of either kind is left, so the object's own memory goes.")
    def _delete(self) -> None:
        self.destruct_target()
        self.heap.free(self.this)

    def set_counts(self, count: int) -> None:
        span, both = self.machine.counts[count]
        ffi.buffer(self.fields)[span] = both

    def _add(self, field: Field, step: int) -> int:
        if self.block.segment == "static":
            return 1
        self.heap.locate(self.this, self.struct.size)
        memory = ffi.buffer(self.fields)
        count = field.read(memory) + step
        if count < 0:
            raise MemoryFault(f"a reference count drops below zero in {self.block}", self.this)
        field.write(memory, count)
        return count

    # The target

    def construct(self, *args: Any) -> None:
        """A constructor. This one is the base's, and takes the name of the whole object's class."""
        self.zero_fields()
        self.fields.vptr = self.machine.vtable(*args)

    def release_resources(self) -> None:
        """Free what can be freed while weak references remain."""

    def destruct_target(self) -> None:
        """The target's own destructor."""

    def dynamic_type(self) -> str:
        return self.machine.dynamic_type(self.fields.vptr)

    def virtual(self, method: str) -> str:
        """Look in the vtable, as a virtual call does, and return the class that answers."""
        dynamic_type = self.dynamic_type()
        if observer := self.heap.observer:
            observer.virtual_call(self.block, method)
        return dynamic_type


class Weak(Handle, Generic[_Target]):
    """c10::weak_intrusive_ptr."""

    __slots__ = ()
    _TARGET: type[_Target]

    @public("weak_intrusive_ptr::use_count")
    def use_count(self) -> int:
        return self._target().use_count()

    @public("weak_intrusive_ptr::weak_use_count")
    def weak_use_count(self) -> int:
        return self._target().weak_use_count()

    @public("weak_intrusive_ptr::expired")
    def expired(self) -> bool:
        return self.use_count() == 0

    @public("weak_intrusive_ptr::lock", "Gives a strong reference, unless the last one has gone.")
    def lock(self) -> _Target | None:
        return None if self.expired() else self._target().copy()

    @internal("weak_intrusive_ptr::~weak_intrusive_ptr")
    def destruct(self) -> None:
        self._target().drop_weak()

    def _target(self) -> _Target:
        return self._TARGET.borrow(self.machine, self.this)


@cache
def _weak_kind(target: Any) -> Any:
    """`Weak`, instantiated for one target class as the C++ template would be."""
    members = {"__slots__": (), "STRUCT": target.STRUCT, "_TARGET": target}
    return type(f"Weak{target.__name__}", (Weak,), members)
