"""Narrow down where each field is, by searching objects for values that they are known to hold."""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from layout.decode.source import Source
from layout.errors import MemoryFault
from layout.memory.libc import window
from layout.sources.probes import Fact
from layout.verify.live.windows.library import Library, block_size, scratch_space


class Survey:
    """The bit offsets at which each field may still be, given every object seen so far.

    The model supplies a field's width. Its place comes from the real bytes alone.
    """

    def __init__(self, torch: Any, source: Source) -> None:
        self.torch, self.source, self.release = torch, source, source.release
        self.libraries = Path(torch.__file__).with_name("lib")
        self.c10 = Library(self.libraries / "c10.dll")
        self._sizes: dict[str, int] = {}
        self._places: dict[str, dict[str, set[int]]] = defaultdict(dict)

    def has(self, name: str, path: str = "") -> bool:
        """Whether this release has a struct, or a field of one."""
        return name in self.release.struct_names and (not path or path in self.release.struct(name))

    def see(self, name: str, address: int, values: Mapping[str, int | bytes]) -> None:
        """Rule out the places that disagree, given that the struct at `address` has `values`.

        A value given as bytes is what its field starts with. A field that this release lacks is
        passed over.
        """
        layout = self.release.struct(name)
        bits = int.from_bytes(self.source.read(address, layout.size), "little")
        for path, value in values.items():
            if path not in layout:
                continue
            field = layout[path]
            width = 8 * len(value) if isinstance(value, bytes) else field.bit_width
            number = int.from_bytes(value, "little") if isinstance(value, bytes) else value
            anywhere = range(0, 8 * layout.size - width + 1, 1 if field.is_bit_field else 8)
            places = self._places[name].get(path, anywhere)
            self._places[name][path] = {
                at for at in places if ((bits >> at) - number) % (1 << width) == 0
            }

    def poke(self, name: str, address: int, path: str, value: int) -> None:
        """Write a field that has no setter, at the model's offset. Torch must then notice."""
        layout = self.release.struct(name)
        layout[path].write(memoryview(window(address, layout.size)), value)

    def measure_size(self, name: str, address: int) -> None:
        """Record a struct's size, from the heap block that `new` gave it at `address`."""
        self._sizes[name] = block_size(address)

    def returned(self, method: str, this: int, *arguments: int) -> int:
        """The one word of the object, such as a SymInt, that a method returns by value."""
        return self.source.word(self.c10.call(method, this, scratch_space(8), *arguments))

    def pointer(self, name: str, address: int, is_it: Callable[[int], object]) -> int:
        """The word in a struct that leads to what `is_it` recognises. Raises if none does."""
        data = self.source.read(address, self.release.struct(name).size)
        for (word,) in struct.iter_unpack("<Q", data):
            with suppress(MemoryFault, LookupError):
                if is_it(word):
                    return int(word)
        raise LookupError(f"no word of the {name} leads where one should")

    def pointer_to_class(self, name: str, address: int, ending: str) -> int:
        return self.pointer(name, address, lambda word: self.class_at(word).endswith(ending))

    def pointer_to_bytes(self, name: str, address: int, data: bytes) -> int:
        return self.pointer(name, address, lambda word: self.source.read(word, len(data)) == data)

    def vtable(self, name: str, address: int) -> int:
        return self.pointer(name, address, self.source.dynamic_type)

    def facts(self) -> Iterator[Fact]:
        """Compare each struct's size and each field's place with the model's.

        Garbage in padding can leave a field a second place, which is no mismatch. A field counts as
        proven only if a committed record leaves it just one.
        """
        for name, size in self._sizes.items():
            yield Fact(name, "sizeof", self.release.struct(name).size, size)
        for name in self._places:
            for path, places in self._settled(name).items():
                model = self.release.struct(name)[path].bit_offset
                real = [model] if model in places else sorted(places)
                yield Fact(name, path, _spelled([model]), _spelled(real))

    def record(self) -> dict[str, dict[str, Any]]:
        """Each struct's size in bytes, and for each field all the bit offsets that fit."""
        return {
            name: ({"sizeof": self._sizes[name]} if name in self._sizes else {})
            | {path: sorted(places) for path, places in self._settled(name).items()}
            for name in sorted(self._places)
        }

    def _settled(self, name: str) -> dict[str, set[int]]:
        """Give each field's possible places, less those inside a field whose place is certain."""
        layout, fields = self.release.struct(name), self._places[name]
        while True:
            taken = {
                bit
                for path, places in fields.items()
                if len(places) == 1
                for bit in range(min(places), min(places) + layout[path].bit_width)
            }
            fewer = {path: at - taken if len(at) > 1 else at for path, at in fields.items()}
            if fewer == fields:
                return fields
            fields = fewer

    def class_at(self, address: int) -> str:
        return self.source.dynamic_type(self.source.word(address)) or ""


def _spelled(places: list[int]) -> str:
    spellings = (f"at {at // 8}" + (f", bit {at % 8}" if at % 8 else "") for at in places)
    return " or ".join(spellings) or "not found"
