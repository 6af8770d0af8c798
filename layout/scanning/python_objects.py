"""What tensors' Python objects tell: who holds each, and whether it is an `nn.Parameter`.

These are CPython's structs, and not torch's. The fields used here have the same places in every
64-bit CPython, except that a free-threaded one starts each object with two more words.
"""

from __future__ import annotations

import struct
from contextlib import suppress

import numpy as np

from layout.decode.columns import Column, Gather
from layout.decode.source import Source
from layout.errors import MemoryFault

_HEAD, _FREE_THREADED_HEAD = 2, 4
"""The words in a PyObject, of which the last points at its type."""
_WORDS = _FREE_THREADED_HEAD + 2
"""A Python tensor has its TensorImpl right behind the head, or in old releases a word later."""
_TP_NAME, _TP_MRO = 8, 328
"""Offsets in a PyTypeObject, from the end of its head."""
_LONGEST_MRO = 64
_PARAMETER = b"Parameter\0"


class PythonObjects:
    """The objects at `addresses`, which the TensorImpls at `tensors` point at. 0 is for none."""

    def __init__(self, gather: Gather, addresses: Column, tensors: Column) -> None:
        exists = addresses != 0
        self._words = np.zeros((len(addresses), _WORDS), np.uint64)
        self.readable: Column = exists.copy()
        rows, self.readable[exists] = gather(addresses[exists], 8 * _WORDS)
        self._words[exists] = np.ascontiguousarray(rows).view("<u8")
        is_tensor = self._words[:, _HEAD:] == tensors[:, None]
        self.points_back: Column = np.asarray(is_tensor.any(axis=1))
        # Where the object keeps its TensorImpl shows how long its head is.
        self._is_free_threaded = _HEAD + is_tensor.argmax(axis=1) >= _FREE_THREADED_HEAD

    def reference_counts(self) -> Column:
        """Without the GIL, the thread that made an object has one count, and the rest another."""
        halves = self._words.view("<u4")
        ob_refcnt, ob_ref_local = halves[:, 0], halves[:, 3]
        ob_ref_shared = self._words[:, 2].astype(np.int64) >> 2  # The low bits are flags.
        return np.where(self._is_free_threaded, ob_ref_local + ob_ref_shared, ob_refcnt)

    def are_parameters(self, source: Source) -> Column:
        """Whether each is an `nn.Parameter`. No field in C++ tells that of a frozen one."""
        heads = np.where(self._is_free_threaded, _FREE_THREADED_HEAD, _HEAD)
        types = np.where(self.points_back, self._words[np.arange(len(heads)), heads - 1], 0)
        distinct, firsts, which = np.unique(types, return_index=True, return_inverse=True)
        pairs = zip(distinct.tolist(), heads[firsts].tolist(), strict=True)
        answers = [type_ != 0 and _is_parameter(source, type_, 8 * head) for type_, head in pairs]
        return np.asarray(np.array(answers, np.bool_)[which])


def _is_parameter(source: Source, type_: int, head_size: int) -> bool:
    """Whether a Python class is named `Parameter`, or descends from one that is."""
    for ancestor in _mro(source, type_, head_size):
        with suppress(MemoryFault):  # A core may omit the name of a class that is written in C.
            name = source.word(ancestor + head_size + _TP_NAME)
            if source.read(name, len(_PARAMETER)) == _PARAMETER:
                return True
    return False


def _mro(source: Source, type_: int, head_size: int) -> tuple[int, ...]:
    """The items of a class's `__mro__`, which starts with itself. Empty if it is unreadable."""
    try:
        length_at = source.word(type_ + head_size + _TP_MRO) + head_size
        length, first = min(source.word(length_at), _LONGEST_MRO), length_at + 8
        if source.word(first) != type_:  # From Python 3.14, a tuple's hash comes before its items.
            first += 8
        return struct.unpack(f"<{length}Q", source.read(first, 8 * length))
    except MemoryFault:
        return ()


def is_in_bytes_object(gather: Gather, addresses: Column, size: int) -> Column:
    """Whether each span is the whole of a `bytes`, which has its length and hash just before it."""
    before = np.ascontiguousarray(gather(addresses - np.uint64(16), 16)[0]).view("<i8")
    return np.asarray((before[:, 0] == size) & (before[:, 1] == -1))
