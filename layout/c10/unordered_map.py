"""Microsoft's std::unordered_map, which owns two heap blocks even when it is empty.

The other standard libraries allocate nothing until the first entry, and the model adds none.
"""

from __future__ import annotations

import struct

from layout.c10.handle import Handle
from layout.c10.marks import internal
from layout.errors import CheckError
from layout.rules.constants import WORD

_NODE_BYTES = 72
_BUCKETS = 8


class UnorderedMap(Handle):
    __slots__ = ()
    STRUCT = "UnorderedMap"

    @internal(
        "std::unordered_map::unordered_map",
        malloc="Microsoft's hash table starts with the head of its list, and with its buckets.",
        write="An empty list's head points at itself, and so does each end of every bucket.",
        free="There is no memory for the buckets, so the head goes back.",
    )
    def construct(self) -> None:
        heap, raw, nbytes = self.heap, self.fields, 2 * _BUCKETS * WORD
        head = heap.malloc(_NODE_BYTES, "list head")
        buckets = head and heap.malloc(nbytes, "buckets")
        if not buckets:
            heap.free(head)
            raise CheckError("std::bad_alloc: no memory for a hash table")
        for address, count in ((head, 2), (buckets, 2 * _BUCKETS)):
            heap.live[address].buffer()[: count * WORD] = struct.pack("<Q", head) * count
        raw._Traitsobj, raw._Myhead, raw._Myfirst = 1.0, head, buckets
        raw._Mylast = raw._Myend = buckets + nbytes
        raw._Mask, raw._Maxidx = _BUCKETS - 1, _BUCKETS

    @internal("std::unordered_map::~unordered_map", free="The hash table was its only owner.")
    def destruct(self) -> None:
        self.heap.free(self.fields._Myfirst)
        self.heap.free(self.fields._Myhead)
