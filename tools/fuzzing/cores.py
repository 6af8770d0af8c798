"""Write core files, and make up a small process to put in one, with no torch and no compiler."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import layout
from layout.abi import catalog, classes
from layout.decode import autograd
from layout.rules import words

PAGE = 4096
R, RW, RX = 4, 6, 5
LIBRARY, HEAP = 0x7F00_0000_0000, 0x5555_0000_0000
_LOAD, _NOTE, _RELRO = 1, 4, 0x6474E552
NODE, OWN_TENSOR = "torch::autograd::generated::MulBackward0", "myext::OpaqueImpl"
IMPOSTOR = "myext::TensorOptionsCache"
_BASES = {
    **dict.fromkeys(classes.OF_STRUCT.values()),
    **dict.fromkeys((classes.UNDEFINED_TENSOR, classes.SPARSE_TENSOR, OWN_TENSOR), classes.TENSOR),
    **dict.fromkeys((classes.CONSTANT_NODE, classes.PYTHON_NODE), classes.SYM_NODE),
    classes.VIEW_META: classes.AUTOGRAD_META,
    NODE: classes.GRAPH_NODE,
    IMPOSTOR: None,
}
_NEW_ABI_SYMBOL = b"_ZN3c105ErrorC1ENS_14SourceLocationENSt7__cxx11\0"


class Load(NamedTuple):
    address: int
    size: int
    flags: int
    data: bytes
    """All of the segment, its first page, or none of it."""


class File(NamedTuple):
    start: int
    end: int
    offset: int
    path: str


def core_bytes(loads: Sequence[Load], files: Sequence[File], page: int = PAGE) -> bytes:
    """A core in the kernel's order: headers, notes, then memory."""
    table = b"".join(struct.pack("<3Q", f.start, f.end, f.offset // page) for f in files)
    names = b"".join(f.path.encode() + b"\0" for f in files)
    note = _note(b"CORE", 0x46494C45, struct.pack("<QQ", len(files), page) + table + names)
    offset = 64 + 56 * (len(loads) + 1)
    headers = [(_NOTE, 0, offset, 0, len(note), 0)]
    offset += len(note)
    for load in loads:
        headers.append((_LOAD, load.flags, offset, load.address, len(load.data), load.size))
        offset += len(load.data)
    return b"".join([_elf(4, headers), note, *(load.data for load in loads)])


def _elf(type_: int, headers: Sequence[tuple[int, ...]]) -> bytes:
    head = struct.pack("<4s3B9xHHI", b"\x7fELF", 2, 1, 1, type_, 62, 1)
    head += struct.pack("<3QI6H", 0, 64, 0, 0, 64, 56, len(headers), 64, 0, 0)
    rows = (struct.pack("<II6Q", *row[:4], 0, *row[4:], PAGE) for row in headers)
    return head + b"".join(rows)


def _note(owner: bytes, type_: int, content: bytes) -> bytes:
    parts = (part + bytes(-len(part) % 4) for part in (owner + b"\0", content))
    return struct.pack("<3I", len(owner) + 1, len(content), type_) + b"".join(parts)


class MadeUpProcess:
    """Copies of simulated tensors on a heap, beside a libc10 that has only its RTTI.

    The library's three pages hold its names, its vtables and its variables.
    """

    def __init__(
        self, folder: Path, release: str = "2.13", build_id: str | None = None, page: int = PAGE
    ) -> None:
        self.release, self.page = layout.release(release), page
        self.library = folder / "torch" / "lib" / "libc10.so"
        starts = range(LIBRARY, LIBRARY + 3 * page, page)
        self.files = [File(at, at + page, at - LIBRARY, str(self.library)) for at in starts]
        self.heap = bytearray(16)
        self.vptrs: dict[str, int] = {}
        self._moved: dict[int, int] = {}
        build_id = build_id or catalog.table("releases")[release]["build_ids"][0]
        note = _note(b"GNU", 3, bytes.fromhex(build_id))
        headers = [
            (_LOAD, RX, 0, 0, PAGE, PAGE),
            (_LOAD, RW, page, page, page + PAGE, page + PAGE),
            (_RELRO, R, page, page, page, page),
            (_NOTE, R, 288, 288, len(note), len(note)),
        ]
        text, vtables = _elf(3, headers) + note, bytes(8)
        type_infos: dict[str | None, int] = {None: 0}
        for name in _BASES:
            at = type_infos[name] = LIBRARY + page + len(vtables)
            vtables += struct.pack("<3Q", 1, LIBRARY + len(text), type_infos[_BASES.get(name)])
            vtables += struct.pack("<3Q", 0, at, LIBRARY)
            text += classes.mangle(name).encode() + b"\0"
            self.vptrs[name] = at + 40
        if self.release.cxx11_abi:
            text += _NEW_ABI_SYMBOL
        self._text, self._vtables = text.ljust(page, b"\0"), vtables.ljust(page, b"\0")
        self.library.parent.mkdir(parents=True, exist_ok=True)
        self.library.write_bytes(self._text + bytes(2 * page))

    def allocate(self, data: bytes) -> int:
        address = HEAP + len(self.heap)
        self.heap += data + bytes(16 - len(data) % 16)
        return address

    def add(self, tensor: Any) -> int:
        """Copy in a simulated tensor, and all that it points to. Gives the copy's address."""
        snapshot = layout.inspect(tensor)
        for address, label in snapshot.labels.items():
            self._moved[address] = self.vptrs.get(label.removeprefix("vtable of "), LIBRARY)
        storage = snapshot.storage
        if storage and storage.device == "cpu" and storage.data_ptr not in {0, *self._moved}:
            data = tensor.machine.heap.read(storage.data_ptr, storage.nbytes)
            self._moved[storage.data_ptr] = self.allocate(data)
        for region in snapshot.regions:
            if self._moved.get(region.address, LIBRARY) == LIBRARY:
                start = self.allocate(region.data)
                self._moved |= {
                    region.address + i: start + i for i in range(0, len(region.data), 8)
                }
        for region in snapshot.regions:
            old = struct.unpack(f"<{len(region.data) // 8}q", region.data)
            self.write(self._moved[region.address], map(self._relocate, old))
        return self._moved[snapshot.address]

    def add_autograd(
        self, tensor: int, *, grad: int = 0, base: int = 0, has_grad_fn: bool = False
    ) -> int:
        """Make a tensor require grad, or else be a view of `base`. Gives its record's address."""
        name, class_ = autograd.META, classes.AUTOGRAD_META
        if base:
            name, class_ = autograd.VIEW_META, classes.VIEW_META
        struct, values = self.release.struct(name), {}
        values[struct["vptr"]] = self.vptrs[class_]
        values[struct["grad_"]] = grad or self._object(classes.UNDEFINED_TENSOR)
        values[struct["requires_grad_"]] = not (has_grad_fn or base)
        values[autograd.grad_fn_field(self.release)] = self._object(NODE) if has_grad_fn else 0
        if base:
            has_base, base_field = autograd.base_fields(self.release)
            values |= {struct["is_view_"]: 1, has_base: 1, base_field: base}
        data = bytearray(struct.size)
        for field, value in values.items():
            field.write(data, value)
        return self.field(tensor, "TensorImpl", "autograd_meta_", self.allocate(bytes(data)))

    def _object(self, class_: str) -> int:
        return self.allocate(self.vptrs[class_].to_bytes(8, "little"))

    def _relocate(self, word: int) -> int:
        tag = self.release.traits.pointer_tag
        if words.is_pointer(word) and words.unpack(word, tag) in self._moved:
            return words.pack(self._moved[words.unpack(word, tag)], tag)
        return self._moved.get(word, word)

    def write(self, address: int, values: Iterable[int]) -> None:
        data = b"".join(words.unsigned(value).to_bytes(8, "little") for value in values)
        self.heap[address - HEAP : address - HEAP + len(data)] = data

    def field(self, address: int, struct_name: str, path: str, value: int | None = None) -> int:
        """Read a field of the struct at `address`, after writing `value` if there is one."""
        field = self.release.struct(struct_name)[path]
        with memoryview(self.heap)[address - HEAP :] as data:
            if value is not None:
                field.write(data, value)
            return field.read(data)

    def core(self, loads: Sequence[Load] = ()) -> bytes:
        return core_bytes(loads or self.loads(), self.files, self.page)

    def loads(self, *, with_headers: bool = True) -> list[Load]:
        """The heap comes last, so that a cut loses tensors rather than the vtables."""
        page = self.page
        return [
            Load(LIBRARY, page, RX, self._text if with_headers else b""),
            Load(LIBRARY + page, page, R, self._vtables),
            Load(LIBRARY + 2 * page, page, RW, bytes(page)),
            Load(HEAP, len(self.heap), RW, bytes(self.heap)),
        ]
