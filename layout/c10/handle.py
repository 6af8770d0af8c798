"""Handles: the Python objects through which simulated C++ objects are used.

A handle holds an address and nothing else of the object. `local` makes a new variable, `own` takes
on the duty to destroy what is at an address, and `borrow` only looks at it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from _cffi_backend import buffer, cast  # `ffi.cast` wraps this in Python, and doubles its cost.

from layout import hooks
from layout.abi import Struct
from layout.c10.machine import BORROWED, Machine
from layout.c10.marks import public
from layout.errors import MemoryFault
from layout.memory.block import Block, OwnsMemory
from layout.memory.heap import CheckedHeap

if TYPE_CHECKING:
    from typing_extensions import Self

_Handle = TypeVar("_Handle", bound="Handle")


class Handle(OwnsMemory):
    """A simulated object. An owning handle destroys it; a borrowed one only looks."""

    __slots__ = (
        "__weakref__",
        "block",
        "fields",
        "heap",
        "key",
        "machine",
        "parent",
        "struct",
        "this",
    )
    block: Block
    fields: Any
    """The object's members, through cffi. Like `this`, its address, this is unchecked."""
    heap: CheckedHeap
    key: int
    machine: Machine
    parent: Handle | None
    struct: Struct
    this: int

    STRUCT: ClassVar[str]

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError(f"a {type(self).__name__} is made by a layout.Simulator")

    @property
    def address(self) -> int:
        self.check()
        return self.this

    @property
    def raw(self) -> Any:
        """The cffi pointer. What you do through it is unchecked C."""
        return self.machine.release.ffi.cast(f"{self.struct.name} *", self.address)

    def __bytes__(self) -> bytes:
        self.check()
        return bytes(buffer(self.fields))

    @public("~{0}", "Runs the C++ destructor now, rather than when Python drops the handle.")
    def destroy(self) -> None:
        if self.parent is not None:
            raise MemoryFault(
                f"this {type(self).__name__} is a member of another object, which destroys it",
                self.this,
            )
        self.machine.destroy(self)

    def __repr__(self) -> str:
        if self.is_gone():
            return f"<destroyed {type(self).__name__}>"
        return f"<{type(self).__name__} at {self.this:#x}>"

    def _repr_html_(self) -> str | None:
        """In a notebook, the object's bytes. None, for one that is gone, selects the plain repr."""
        return None if self.is_gone() else hooks.display.widget(self)

    def __dir__(self) -> list[str]:
        """What is for users. The rest is the model's own, and is not checked."""
        members = {name: getattr(type(self), name) for name in dir(type(self))}
        return [
            name
            for name, member in members.items()
            if name in ("address", "check_range", "raw", "word")
            or hasattr(getattr(member, "fget", member), "is_public")
        ]

    # For the model

    @classmethod
    def struct_in(cls, machine: Machine) -> Struct:
        return machine.struct(cls.STRUCT)

    @classmethod
    def borrow(cls, machine: Machine, address: int) -> Self:
        """A handle on what is at `address`. Every pointer is followed through here."""
        self = object.__new__(cls)
        struct = self.struct = cls.struct_in(machine)
        heap = self.heap = machine.heap
        self.block = heap.locate(address, struct.size, "using an object touches")
        self.machine, self.this, self.key, self.parent = machine, address, BORROWED, None
        self.fields = cast(struct.pointer_type, address)  # type: ignore[arg-type]
        return self

    @classmethod
    def own(cls, machine: Machine, address: int) -> Self:
        """A handle that will run the destructor of what is at `address`."""
        return machine.own(cls.borrow(machine, address))

    @classmethod
    def local(cls, machine: Machine) -> Self:
        """A new local variable, with every field zero."""
        self = cls.own(machine, machine.heap.push(cls.struct_in(machine)).address)
        self.zero_fields()
        return self

    def zero_fields(self) -> None:
        """Constructors write fields, so padding keeps whatever was there."""
        buffer(self.fields)[:] = self.machine.zeroed(self.struct)

    def member(self, kind: type[_Handle], name: str) -> _Handle:
        return kind.borrow(self.machine, self.this + self.struct[name].offset)

    def peer(self, other: object, kind: type[_Handle]) -> _Handle:
        return checked(self.machine, other, kind)

    def destruct(self) -> None:
        """The C++ destructor."""

    def is_gone(self) -> bool:
        return self.key not in self.machine.owned or self.block.freed

    def check(self) -> None:
        if self.block.limit and self.key in self.machine.owned:
            return
        name = type(self).__name__
        if self.machine.closed:
            raise MemoryFault(f"this {name} belongs to a simulator that is closed", self.this)
        raise MemoryFault(
            f"use after free: this {name} was destroyed; it was in {self.block}", self.this
        )


def checked(machine: Machine, value: object, kind: type[_Handle]) -> _Handle:
    """`value`, once it is known to be a live `kind` that belongs to `machine`."""
    if not isinstance(value, kind):
        raise TypeError(f"expected a {kind.__name__}, not {type(value).__name__}")
    value.check()
    if value.machine is not machine:
        raise ValueError(f"this {kind.__name__} belongs to another simulator")
    return value
