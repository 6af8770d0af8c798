"""Judge a batch of candidates at once: which are live tensors, and which of those look wrong."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from layout.abi import classes
from layout.decode.columns import UNKNOWN, Column, Gather, Records, TensorColumns
from layout.decode.snapshot import Number, Symbolic
from layout.rules.words import ADDRESS_SPACE
from layout.scanning.vtables import TargetSource

_WIDEST = 16
"""Higher ranks go to the decoder one by one, rather than widen a whole batch."""
_MOST_REFERENCES = 2**24


class Form(NamedTuple):
    """What many tensors have in common, and so is kept once."""

    type: str
    sizes: tuple[Number, ...]
    strides: tuple[Number, ...]
    dtype: str | None
    device: str | None
    nbytes: int | None
    overridden: bool


class Candidates(TensorColumns):
    """Addresses that hold a tensor's vtable pointer, and the verdict on each."""

    def __init__(
        self, source: TargetSource, gather: Gather, vtables: dict[int, str], addresses: Column
    ) -> None:
        super().__init__(source.release, gather, addresses)
        self._source, self._vtables = source, vtables

    @cached_property
    def is_live(self) -> Column:
        """Whether a candidate is a tensor that someone holds, though perhaps a damaged one."""
        tensors = self.tensors
        live = self._is_held(tensors)
        live &= np.isin(tensors["vptr"], [*self._vtables])  # A running process may have moved on.
        if not live.any():
            return np.asarray(live)
        live &= self._good_tags >= 2
        # Bytes that a dead tensor left behind can pass all that, but what they point at is gone.
        doubtful = live & ~self.has_storage
        counters = self._follow("VersionCounter", tensors["version_counter_"] * doubtful)
        is_bare = (tensors["storage_"] == 0) & (tensors["version_counter_"] == 0)
        # A storage that a truncated core has lost is no evidence against its tensor.
        is_cut_off = doubtful & ~self.storages.readable & (self._good_tags == 3)
        lost = tensors["storage_"][is_cut_off].tolist()
        is_cut_off[is_cut_off] = [self._source.target.segment_at(at) is not None for at in lost]
        has_links = self.has_storage | self._is_a(counters, classes.VERSION_COUNTER) | is_cut_off
        live &= has_links | is_bare & ~self._is_dense
        if self.release.strong_count.bit_width == 64:
            live &= ~self._is_split(live)
        return np.asarray(live)

    def _is_split(self, rows: Column) -> Column:
        """Where glibc has begun a new chunk just behind a dead tensor's vtable pointer.

        The chunk's size then lies where the strong count was. Once both counts share that word, the
        weak one gives this away, but while the strong one fills it, only the damage behind does.
        """
        field = self.release.strong_count
        count = self.tensors[field].astype(np.uint64)
        suspect = rows & _is_chunk_size(count)
        size = count & ~np.uint64(0b1111)
        inside = suspect & (size < self.tensors.struct.size - field.offset)
        following = (self.tensors.address + size + np.uint64(field.offset))[inside]
        inside[inside] = _is_chunk_size(self._words(following, 1)[0][:, 0])
        return np.asarray(inside | suspect & self.is_odd)

    @cached_property
    def has_storage(self) -> Column:
        return self._is_a(self.storages, classes.STORAGE)

    @cached_property
    def is_odd(self) -> Column:
        """Whether the decoder should have a look. Healthy tensors of all common kinds pass."""
        tensors, (sizes, _, has_shape) = self.tensors, self._shapes
        odd = ~has_shape | (self._good_tags < 3) | (tensors["storage_"] != 0) & ~self.has_storage
        sizes = np.where(self._in_rank, sizes, 1)
        wrong = (sizes < 0).any(axis=1) | (sizes.prod(axis=1) != self.numel)
        first, last = self._extent
        has_data = self.storages["data_ptr_.ptr_.data_"] != 0
        outruns = (first < 0) | ((last + 1) * self.itemsize > self.nbytes)
        is_null = ~has_data & (self.storage_device != "meta")
        keys = self.release.dispatch_keys.of("Python", "ZeroTensor")
        needs_data = (
            self.has_storage & (self.numel != 0) & (tensors["key_set_"] & np.uint64(keys) == 0)
        )
        wrong |= needs_data & (outruns | is_null)
        return np.asarray(odd | wrong & self._is_dense & (tensors["sizes_strides_policy_"] == 0))

    @cached_property
    def used_bytes(self) -> Column:
        """How much of its storage a tensor reaches; all of it, if its fields cannot tell."""
        first, last = self._extent
        used = np.minimum(self.numel, last - first + 1) * self.itemsize
        is_known = self._shapes[2] & (self.tensors["sizes_strides_policy_"] == 0)
        return np.clip(
            np.where(is_known, used, self.nbytes), 0, np.clip(self.nbytes, 0, ADDRESS_SPACE)
        )

    def forms(self, rows: Column) -> tuple[list[Form], Column]:
        """The distinct forms among `rows`, and which one each row has."""
        tensors, (sizes, strides, has_shape) = self.tensors, self._shapes
        overridden = (tensors["sizes_strides_policy_"] != 0) & ~self.is_symbolic
        overridden |= tensors["device_policy_"] != 0
        is_sized = self.has_storage & (self.numel >= 0)
        ranks = np.where(has_shape, self.ndim, 0)
        devices = np.unique(self.device, return_inverse=True)[1]
        facts = (tensors["vptr"], tensors["data_type_"], devices, ranks, self.numel, is_sized)
        parts = (*facts, overridden, self.is_symbolic, sizes, strides)
        keys = np.column_stack([part[rows].astype(np.int64) for part in parts])
        keys = np.ascontiguousarray(keys).view(f"V{8 * keys.shape[1]}").ravel()
        seen: dict[bytes, int] = {}  # Quicker than to sort the keys.
        first_like = list(map(seen.setdefault, keys.tolist(), range(len(keys))))
        firsts, which = np.unique(first_like, return_inverse=True)
        columns: tuple[Column, ...] = (
            tensors["vptr"],
            sizes,
            strides,
            ranks,
            self.is_symbolic,
            self.dtype,
            self.device,
        )
        columns += (np.where(is_sized, self.numel, UNKNOWN), self.itemsize, overridden)
        picked = zip(*(column[rows[firsts]].tolist() for column in columns), strict=True)
        return [
            Form(
                self._vtables[vptr],
                _numbers(sizes[:rank], symbolic),
                _numbers(strides[:rank], symbolic),
                dtype or None,
                device or None,
                numel * itemsize if numel >= 0 else None,
                flag,
            )
            for vptr, sizes, strides, rank, symbolic, dtype, device, numel, itemsize, flag in picked
        ], which

    @cached_property
    def _shapes(self) -> tuple[Column, Column, Column]:
        return self.shapes(_WIDEST)

    @cached_property
    def _in_rank(self) -> Column:
        return np.asarray(np.arange(self._shapes[0].shape[1]) < self.ndim[:, None])

    @cached_property
    def _extent(self) -> tuple[Column, Column]:
        """The first and last element of the storage that each tensor reaches. Floats don't wrap."""
        sizes, strides, _ = self._shapes
        reaches = np.where(self._in_rank, (sizes - 1.0) * strides, 0)
        first = self.storage_offset + reaches.sum(axis=1, where=reaches < 0)
        return first, self.storage_offset + reaches.sum(axis=1, where=reaches > 0)

    @cached_property
    def _good_tags(self) -> Column:
        """How many of the dtype, the device and the key set are valid."""
        keys = self.tensors["key_set_"]
        unknown = np.uint64(self.release.dispatch_keys.unknown_bits(2**64 - 1))
        has_keys = (keys != 0) & (keys & unknown == 0)
        return np.asarray(has_keys.astype(int) + (self.dtype != "") + (self.device != ""))

    @cached_property
    def _is_dense(self) -> Column:
        dense = [vptr for vptr, name in self._vtables.items() if name in classes.DENSE_TENSORS]
        return np.isin(self.tensors["vptr"], dense)

    def _is_held(self, records: Records) -> Column:
        """A weak reference keeps a dead object's bytes, so the strong count decides."""
        strong, weak = records[self.release.strong_count], records[self.release.weak_count]
        return np.asarray(
            (np.minimum(strong, weak) > 0) & (np.maximum(strong, weak) < _MOST_REFERENCES)
        )

    def _is_a(self, records: Records, kind: str) -> Column:
        """Where there is a live object with `kind` in the name of its class."""
        is_held = self._is_held(records)
        vptrs = set(records["vptr"][is_held].tolist())
        right = np.array([vptr for vptr in vptrs if self._source.is_a(vptr, kind)], np.uint64)
        return np.asarray(is_held & np.isin(records["vptr"], right))


def _is_chunk_size(words: Column) -> Column:
    """At least 32 bytes, in steps of 16, and flagged as following a chunk that is in use."""
    return np.asarray((words > 32) & (words < 2**32) & (words & 0b1011 == 1))


def _numbers(values: list[int], is_symbolic: bool) -> tuple[Number, ...]:
    return (
        tuple(Symbolic() if v == UNKNOWN else v for v in values) if is_symbolic else tuple(values)
    )
