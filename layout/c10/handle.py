"""Handles: the Python objects through which simulated C++ objects are used.

A handle holds an address and nothing else of the object. Every public method of a subclass runs as
a C++ scope: the values that it makes along the way are destroyed when it returns.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from inspect import isfunction
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, TypeVar

from layout import hooks
from layout.abi import Struct
from layout.c10.machine import BORROWED, Machine
from layout.errors import MemoryFault
from layout.memory.block import Block
from layout.memory.libc import ffi, window

if TYPE_CHECKING:
    from typing_extensions import Self

_Method = TypeVar("_Method", bound=Callable[..., Any])
_Handle = TypeVar("_Handle", bound="Handle")

_NOT_OPERATIONS = ("__init__", "__repr__", "__del__")


def public(method: _Method) -> _Method:
    """Make `method` a public call. Its object needs a `_machine` and a `_check`."""
    name = method.__qualname__

    @wraps(method)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        machine: Machine = self.machine
        heap = machine.heap
        if not machine.depth:
            if machine.collected:
                machine.drain()
            self._check()
            caller = sys._getframe(1)
            heap.origin = name, caller.f_code.co_filename, caller.f_lineno
            if heap.observer:
                heap.observer.begin_call(collected=False)
        else:
            self._check()
            if heap.observer:
                heap.observer.find_writes()
        start, result = len(machine.temporaries), None
        machine.depth += 1
        try:
            result = method(self, *args, **kwargs)
            return result
        finally:
            try:
                if heap.observer:
                    heap.observer.find_writes(method)
                if len(machine.temporaries) > start:
                    machine.end_scope(start, result)
            finally:
                machine.depth -= 1
                if heap.observer and not machine.depth:
                    heap.observer.end_call()

    return call  # type: ignore[return-value]


class Handle:
    """A simulated object. An owning handle destroys it; a borrowed one only looks."""

    __slots__ = (
        "__weakref__",
        "_address",
        "_key",
        "_parent",
        "block",
        "fields",
        "machine",
        "struct",
    )
    _address: int
    block: Block
    _key: int
    machine: Machine
    _parent: Handle | None
    fields: Any
    struct: Struct

    STRUCT: ClassVar[str]

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            is_operator = name.endswith("__") and name not in _NOT_OPERATIONS
            if isfunction(member) and (is_operator or not name.startswith("_")):
                setattr(cls, name, public(member))

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError(f"a {type(self).__name__} is made by a layout.Simulator")

    @property
    def address(self) -> int:
        self._check()
        return self._address

    @property
    def raw(self) -> Any:
        """The cffi pointer. What you do through it is unchecked C."""
        self._check()
        return self.machine.release.ffi.cast(f"{self.struct.name} *", self._address)

    def __bytes__(self) -> bytes:
        self._check()
        return bytes(self._bytes)

    @public
    def destroy(self) -> None:
        """Run the C++ destructor now, rather than when the handle is collected."""
        if self._parent is not None:
            raise MemoryFault(
                f"this {type(self).__name__} is a member of another object, which destroys it",
                self._address,
            )
        self.machine.destroy(self._key)

    def __repr__(self) -> str:
        if self._is_gone():
            return f"<destroyed {type(self).__name__}>"
        return f"<{type(self).__name__} at {self._address:#x}>"

    def _repr_html_(self) -> str | None:
        """In a notebook, the object's bytes. None, for one that is gone, selects the plain repr."""
        return None if self._is_gone() else hooks.display.widget(self)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be pickled or duplicated; use .copy()")

    def __del__(self) -> None:
        if getattr(self, "_key", BORROWED) and self._parent is None:  # noqa: SIM102
            if self._key in self.machine.owned:
                self.machine.collected.append(self._key)

    # For subclasses

    @classmethod
    def _struct_in(cls, machine: Machine) -> Struct:
        return machine.release.struct(cls.STRUCT)

    @property
    def _bytes(self) -> Any:
        return window(self._address, self.struct.size)

    @classmethod
    def _borrow(cls, machine: Machine, address: int) -> Self:
        """A handle on what is at `address`. Every pointer is followed through here."""
        struct = cls._struct_in(machine)
        self = object.__new__(cls)
        self.block = machine.heap.locate(address, struct.size, "using an object touches")
        self.machine, self._address, self._parent, self.struct = machine, address, None, struct
        self.fields = ffi.cast(struct._pointer_type, address)
        self._key = BORROWED
        return self

    @classmethod
    def _own(cls, machine: Machine, address: int) -> Self:
        """A handle that will run the destructor of what is at `address`."""
        self = cls._borrow(machine, address)
        self._key = machine.own(cls, self.block, address)
        machine.temporaries.append(self)
        return self

    @classmethod
    def _local(cls, machine: Machine) -> Self:
        """A new local variable, with every field zero."""
        struct = cls._struct_in(machine)
        block = machine.heap.push(struct)
        machine.zero_fields(block, struct)
        return cls._own(machine, block.address)

    def _member(self, kind: type[_Handle], name: str) -> _Handle:
        """A handle on one member, valid while this handle is."""
        member = kind._borrow(self.machine, self._address + self.struct[name].offset)
        member._parent, member._key = self, self._key
        return member

    def _peer(self, other: object, kind: type[_Handle]) -> _Handle:
        """`other`, once it is known to be a live `kind` of the same simulator."""
        return checked(self.machine, other, kind)

    def _destruct(self) -> None:
        """The C++ destructor."""

    def _is_gone(self) -> bool:
        return self._key not in self.machine.owned or self.block.freed

    def _check(self) -> None:
        if self.block.limit and self._key in self.machine.owned:
            return
        name = type(self).__name__
        if self.machine.closed:
            raise MemoryFault(f"this {name} belongs to a simulator that is closed", self._address)
        raise MemoryFault(
            f"use after free: this {name} was destroyed; it was in {self.block}", self._address
        )


def checked(machine: Machine, value: object, kind: type[_Handle]) -> _Handle:
    """`value`, once it is known to be a live `kind` that belongs to `machine`."""
    if not isinstance(value, kind):
        raise TypeError(f"expected a {kind.__name__}, not {type(value).__name__}")
    value._check()
    if value.machine is not machine:
        raise ValueError(f"this {kind.__name__} belongs to another simulator")
    return value
