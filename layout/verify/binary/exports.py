"""The Windows driver: runs steps on the real c10.dll, and reports them as driver.cpp does.

Microsoft's compiler exports a class's inline methods too, so no compiler is needed. The classes
here have the model's method names, and a step's line of Python runs on them as it is. In that
compiler's calls, `this` comes first and then the address for a result that is a struct; a struct
larger than a word is passed by its address.
"""

from __future__ import annotations

import ctypes
import json
import math
import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import partialmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from layout.verify.binary.dll import Absent, Dll, read, write
else:  # A Windows Python under Wine need not have this package.
    sys.path.insert(0, str(Path(__file__).parent))
    from dll import Absent, Dll, read, write

SCRIPT = json.load(sys.stdin)
SIZEOF: dict[str, int] = SCRIPT["sizeof"]
DLL = Dll(sys.argv[1])
FORMATS = ("contiguous_format", "preserve_format", "channels_last", "channels_last_3d")
INTS = "V?$ArrayRef@_J@{}@"
CPP_EXCEPTION = "0xe06d7363"
LEFT_OVER: list[object] = []
"""What finished episodes made. Some of it is too broken to destroy."""

_Value = TypeVar("_Value", bound="Value")


def on_stack(*words: int) -> int:
    address = DLL.poisoned(8 * len(words))
    write(address, *words)
    return address


def array_ref(values: Sequence[int | SymInt]) -> int:
    words = [each if isinstance(each, int) else read(each.this)[0] for each in values]
    return on_stack(on_stack(*words), len(words))


def elements(array_ref: int) -> tuple[int, ...]:
    address, count = read(array_ref, "2q")
    return tuple(read(address, f"{count}q"))


class Value:
    """A C++ variable. Its destructor runs when Python lets go of it."""

    CLASS, SIZE = "", 8
    SELF = ""
    """How a signature refers back to the class."""

    def __init__(self, address: int) -> None:
        self.address = self.this = address

    def __del__(self) -> None:
        self.call("?1", "QEAA@XZ")

    @classmethod
    def method(cls, name: str, *signatures: str) -> Callable[..., int]:
        return DLL.function(*(f"?{name}{cls.CLASS}@c10@@{each}" for each in signatures))

    @classmethod
    def built(cls: type[_Value], construct: Callable[[int], object]) -> _Value:
        address = DLL.poisoned(cls.SIZE)
        construct(address)
        return cls(address)

    @classmethod
    def new(cls: type[_Value], parameters: str, *words: int) -> _Value:
        return cls.built(lambda this: cls.method("?0", f"QEAA@{parameters}Z")(this, *words))

    def call(self, name: str, signature: str, *words: int) -> int:
        return self.method(name, signature)(self.this, *words)

    def ask(self, name: str, signature: str, *words: int) -> bool:
        return bool(self.call(name, signature, *words) & 0xFF)

    def copy(self: _Value) -> _Value:
        return self.new(f"AEB{self.SELF}@", self.this)

    def move(self: _Value) -> _Value:
        return self.new(f"$$QEA{self.SELF}@", self.this)

    def copy_from(self, other: Any) -> None:
        self.call("?4", f"QEAAAEA{self.SELF}AEB{self.SELF}@Z", other.this)

    def move_from(self, other: Value) -> None:
        self.call("?4", f"QEAAAEA{self.SELF}$$QEA{self.SELF}@Z", other.this)


class Shape(Value):
    CLASS, SIZE, SELF = "SizesAndStrides@impl", SIZEOF["SizesAndStrides"], "V012@"

    def resize(self, rank: int) -> None:
        self.call("resize@", "QEAAX_K@Z", rank)

    def __eq__(self, other: Any) -> bool:
        return self.ask("?8", "QEBA_NAEBV012@@Z", other.this)

    def _set(self, name: str, values: Sequence[int]) -> None:
        self.call(name, f"QEAAX{INTS.format(3)}@Z", array_ref(values))

    def _all(self, name: str) -> tuple[int, ...]:
        return elements(self.call(name, f"QEBA?A{INTS.format(3)}XZ", on_stack(0, 0)))

    def _at(self, name: str, dim: int) -> int:
        return self.call(name, "QEBA_J_K@Z", dim)

    def _set_at(self, name: str, dim: int, value: int) -> None:
        write(self.call(name, "QEAAAEA_J_K@Z", dim), value)

    set_sizes, set_strides = partialmethod(_set, "set_sizes@"), partialmethod(_set, "set_strides@")
    sizes = partialmethod(_all, "sizes_arrayref@")
    strides = partialmethod(_all, "strides_arrayref@")
    size_at, stride_at = partialmethod(_at, "size_at@"), partialmethod(_at, "stride_at@")
    set_size_at = partialmethod(_set_at, "size_at@")
    set_stride_at = partialmethod(_set_at, "stride_at@")


class SymInt(Value):
    CLASS, SELF = "SymInt", "V01@"

    @classmethod
    def of(cls, value: SymInt | int) -> SymInt:
        return value if isinstance(value, SymInt) else cls.new("_J@", value)

    def copy_from(self, other: Any) -> None:
        (super().copy_from if isinstance(other, SymInt) else self.move_from)(self.of(other))

    def clone(self) -> SymInt:
        return self.built(lambda new: self.call("clone@", "QEBA?AV12@XZ", new))

    def __neg__(self) -> SymInt:
        negate = DLL.function("??Gc10@@YA?AVSymInt@0@AEBV10@@Z")
        return self.built(lambda new: negate(new, self.this))

    def _operator(self, name: str, result: str, other: SymInt | int, *words: int) -> int:
        same = self.SELF if name[0] == "?" else "V12@"
        # 1.13 takes the operand by value, which is the same for the plain integers that it has.
        signatures = (f"{result.format(same)}{by}{same}@Z" for by in ("AEB", ""))
        method, operand = self.method(name, *signatures), self.of(other)
        return method(self.this, *words, operand.this)

    def _arithmetic(self, name: str, other: SymInt | int) -> SymInt:
        return self.built(lambda new: self._operator(name, "QEBA?A{}", other, new))

    def _update(self, name: str, other: SymInt) -> SymInt:
        self._operator(name, "QEAAX", other)
        return self

    def _compare(self, name: str, other: SymInt | int) -> bool:
        return bool(self._operator(name, "QEBA_N", other) & 0xFF)

    __add__, __sub__, __mul__, __truediv__, __mod__, min, max = map(
        partialmethod, [_arithmetic] * 7, ("?H", "?G", "?D", "?K", "?L", "min@", "max@")
    )
    __iadd__, __imul__, __itruediv__ = map(partialmethod, [_update] * 3, ("?Y", "?X", "?_0"))
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__, is_same = map(
        partialmethod, [_compare] * 7, ("?8", "?9", "?M", "?N", "?O", "?P", "is_same@")
    )
    is_symbolic = partialmethod(Value.ask, "is_symbolic@", "QEBA_NXZ")
    is_heap_allocated = partialmethod(Value.ask, "is_heap_allocated@", "QEBA_NXZ")
    has_hint = partialmethod(Value.ask, "has_hint@", "QEBA_NXZ")
    expect_size = partialmethod(Value.ask, "expect_size@", "QEBA_NPEBD_J@Z", on_stack(0), 0)
    as_int_unchecked = partialmethod(Value.call, "as_int_unchecked@", "QEBA_JXZ")
    expect_int = partialmethod(Value.call, "expect_int@", "QEBA_JXZ")
    guard_int = partialmethod(Value.call, "guard_int@", "QEBA_JPEBD_J@Z", on_stack(0), 0)

    def maybe_as_int(self) -> bool | None:
        signature, optional = "QEBA?AV?$optional@_J@{}@XZ", on_stack(0, 0)
        try:
            has_value = self.call("maybe_as_int@", signature.format("std@"), optional) + 8
        except Absent:  # c10's own optional, which came before, has its flag first.
            has_value = self.call("maybe_as_int@", signature.format(2), optional)
        return read(has_value, "?")[0] or None


class Storage(Value):
    """An intrusive_ptr. No other is exported, so this one counts references to tensors too."""

    CLASS, SELF = "Storage", "U01@"


class Tensor(Value):
    CLASS = "TensorImpl"

    def __init__(self, address: int, owner: Storage | None = None) -> None:
        self.address, self.this, self._owner = address, read(address)[0], owner

    def __del__(self) -> None:
        """The owner does it all."""

    def copy(self) -> Tensor:
        owner = self._owner and self._owner.copy()
        return Tensor(on_stack(self.this), owner)

    def set_sizes_contiguous(self, sizes: Sequence[int]) -> None:
        self.call("set_sizes_contiguous@", f"QEAAX{INTS.format(2)}@Z", array_ref(sizes))

    def set_sizes_and_strides(self, *lists: Sequence[Any]) -> None:
        is_symbolic = any(isinstance(value, SymInt) for values in lists for value in values)
        kind = "VSymInt@c10@@" if is_symbolic else "_J"
        signatures = (f"QEAAXV?$ArrayRef@{kind}@2@0V?$optional@{kind}@{n}@@Z" for n in ("std@", 2))
        method = self.method("set_sizes_and_strides@", *signatures)
        method(self.this, *map(array_ref, lists), on_stack(0, 0))

    def empty_tensor_restride(self, name: str) -> None:
        self.call("empty_tensor_restride@", "QEAAXW4MemoryFormat@2@@Z", FORMATS.index(name))

    def version_counter(self) -> int:
        return self.call("version_counter@", "QEBAAEBUVariableVersion@2@XZ")

    def version(self) -> int:
        current = DLL.function("?current_version@VariableVersion@c10@@QEBAIXZ")
        return current(self.version_counter()) % 2**32

    def _do(self, name: str, signature: str, *words: int) -> None:
        self._dispatch(name, signature, *words)

    def _dispatch(self, name: str, signature: str, *words: int) -> int:
        """A virtual method is the undefined tensor's own, if that has one."""
        if not self._owner and signature.startswith("U"):
            exported = (f"?{name}{kind}TensorImpl@c10@@" for kind in ("Undefined", ""))
            spellings = (start + access + signature[1:] for start in exported for access in "EMU")
            return DLL.function(*spellings)(self.this, *words)
        return self.call(name, signature, *words)

    def _in_format(self, name: str, format_: str) -> bool:
        return self.ask(name, "QEBA_NW4MemoryFormat@2@@Z", FORMATS.index(format_))

    def _all(self, name: str) -> tuple[int, ...]:
        return elements(self.call(name, f"QEBA?A{INTS.format(2)}XZ", on_stack(0, 0)))

    def has_storage(self) -> bool:
        return bool(self._dispatch("has_storage@", "UEBA_NXZ") & 0xFF)

    set_size = partialmethod(_do, "set_size@", "UEAAX_J0@Z")
    set_stride = partialmethod(_do, "set_stride@", "UEAAX_J0@Z")
    set_storage_offset = partialmethod(_do, "set_storage_offset@", "UEAAX_J@Z")
    bump_version = partialmethod(_do, "bump_version@", "QEAAXXZ")
    set_custom_sizes_strides = partialmethod(
        _do, "set_custom_sizes_strides@", "QEAAXW4SizesStridesPolicy@12@@Z"
    )
    sizes, strides = partialmethod(_all, "sizes@"), partialmethod(_all, "strides@")
    size = partialmethod(Value.call, "size@", "QEBA_J_J@Z")
    stride = partialmethod(Value.call, "stride@", "QEBA_J_J@Z")
    dim = partialmethod(Value.call, "dim@", "QEBA_JXZ")
    numel = partialmethod(Value.call, "numel@", "QEBA_JXZ")
    storage_offset = partialmethod(Value.call, "storage_offset@", "QEBA_JXZ")
    itemsize = partialmethod(Value.call, "itemsize@", "QEBA_KXZ")
    is_contiguous = partialmethod(_in_format, "is_contiguous@")
    is_strides_like = partialmethod(_in_format, "is_strides_like@")
    is_non_overlapping_and_dense = partialmethod(
        Value.ask, "is_non_overlapping_and_dense@", "QEBA_NXZ"
    )


class Simulator:
    sym_int = SymInt.of
    UNDEFINED = DLL.function("?singleton@UndefinedTensorImpl@c10@@SAPEAUTensorImpl@2@XZ")()

    def sizes_and_strides(self) -> Shape:
        return Shape.new("X")

    def undefined(self) -> Tensor:
        return Tensor(on_stack(self.UNDEFINED))

    def empty(self, sizes: Sequence[int], dtype: str) -> Tensor:
        """at::empty is not part of c10.dll, so this does what it does."""
        to_meta = DLL.function("?fromScalarType@TypeMeta@caffe2@@SA?AV12@W4ScalarType@c10@@@Z")
        meta = to_meta(on_stack(0), SCRIPT["dtypes"][dtype])
        nbytes = math.prod(sizes) * DLL.function("?itemsize@TypeMeta@caffe2@@QEBA_KXZ")(meta)
        allocator = DLL.function("?GetDefaultCPUAllocator@c10@@YAPEAUAllocator@1@XZ")()
        signature = "QEAA@Uuse_byte_size_t@01@{}VSymInt@1@PEAUAllocator@1@_N@Z"
        construct = Storage.method("?0", signature.format("AEB"), signature.format(""))
        storage = Storage.built(lambda this: construct(this, 0, on_stack(nbytes), allocator, 1))
        counts = ctypes.string_at(read(storage.this)[0] + 8, SIZEOF["intrusive_ptr_target"] - 8)
        if not (address := DLL.malloc(SIZEOF["TensorImpl"])):
            raise OSError(CPP_EXCEPTION)
        construct = Tensor.method("?0", "QEAA@$$QEAUStorage@1@W4DispatchKey@1@VTypeMeta@caffe2@@@Z")
        construct(address, storage.this, SCRIPT["cpu_key"], read(meta, "H")[0])
        ctypes.memmove(address + 8, counts, len(counts))  # As make_intrusive set the storage's.
        tensor = Tensor(on_stack(address), Storage(on_stack(address)))
        tensor.set_sizes_contiguous(sizes)
        return tensor


def run(python: str, variables: dict[str, Any]) -> tuple[object, ...]:
    is_statement = re.match(r"del |\w+ [-+*/]?= ", python)
    try:
        value = (exec if is_statement else eval)(python, {"sim": Simulator()}, variables)
    except Absent:
        return ("absent",)
    except OSError as error:
        if CPP_EXCEPTION not in str(error):
            raise
        return ("throws",)
    return value if isinstance(value, tuple) else () if value is None else (int(value),)


def free_the_exception(older: set[int], variables: dict[str, Value]) -> None:
    """ctypes catches a C++ exception without destroying it. Its blocks are the new, lost ones."""
    reached = older & DLL.blocks.keys()
    waiting = [(each.address, each.SIZE) for each in variables.values()]
    waiting += [(block, DLL.blocks[block]) for block in reached]
    for address, size in waiting:
        for word in read(address, f"{size // 8}Q"):
            if (block := word % 2**48) in DLL.blocks and block not in reached:
                reached.add(block)
                waiting.append((block, DLL.blocks[block]))
    for block in DLL.blocks.keys() - reached:
        DLL.free(block)


def play(steps: list[tuple[int, str]]) -> None:
    variables: dict[str, Value] = {}
    last: dict[object, bytes] = {}
    for DLL.until_failure, python in steps:
        older = set(DLL.blocks)
        results = run(python, variables)
        if results == ("throws",):
            free_the_exception(older, variables)
        for result in results:
            print("result", result)
        places: dict[object, tuple[int, int]] = {
            "undefined": (Simulator.UNDEFINED, SIZEOF["TensorImpl"]),
            **{name: (each.address, each.SIZE) for name, each in variables.items()},
            **{block: (block, size) for block, size in DLL.blocks.items()},
        }
        for name, (address, size) in places.items():
            if (data := ctypes.string_at(address, size)) != last.get(name):
                last[name] = data
                print("bytes", name, address, data.hex())
        print("end", flush=True)
    LEFT_OVER.append(variables)


def main() -> None:
    run("sim.empty([2], 'uint8').size(5)", {})  # The first error and tensor set up statics.
    print("ready")
    (counter,) = read(Simulator().undefined().version_counter())
    sizes = {Simulator.UNDEFINED: SIZEOF["TensorImpl"], counter: SIZEOF["VersionCounter"]}
    statics = {address: ctypes.string_at(address, size) for address, size in sizes.items()}
    DLL.watching = True
    for steps in SCRIPT["episodes"]:
        play(steps)
        DLL.blocks.clear()
        for address, data in statics.items():  # Steps can change the undefined tensor.
            ctypes.memmove(address, data, len(data))
    os._exit(0)


main()
