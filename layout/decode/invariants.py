"""What must hold in a healthy object. These report; nothing repairs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import cast

from layout.abi import Release, classes
from layout.decode.snapshot import Number, Region, TensorSnapshot
from layout.decode.source import Source
from layout.decode.walker import get
from layout.rules import contiguity, overlap, words
from layout.rules.constants import CUSTOM_SIZES, CUSTOM_STRIDES
from layout.rules.geometry import Geometry

Shape = tuple[int, ...]

STALE_FLAG = "stale flag"
"""How a problem starts if it leaves the values readable."""
EMPTIED = "It was probably resized to 0, as FSDP does on purpose until it needs the values again"
"""How the problem ends if a storage has no bytes at all."""

NEEDS_NO_DATA = ("Python", "ZeroTensor", "Functionalize", "Fake")
"""Keys of tensors that may have a size but no bytes, because something else does the work."""


def of_size_flag(release: Release, storage: Region) -> Iterator[str]:
    name = release.traits.heap_size_flag
    flag, on_heap = bool(get(storage, name)), words.is_pointer(get(storage, "size_bytes_.data_"))
    if flag != on_heap:
        holds = "a pointer, which nbytes() returns" if on_heap else "an integer; nbytes() throws"
        yield f"{STALE_FLAG}: {name} is {str(flag).lower()}, but size_bytes_ holds {holds}"


def of_storage_data(source: Source, data: int, nbytes: Number, device: str | None) -> Iterator[str]:
    if not isinstance(nbytes, int):
        return
    if nbytes < 0:
        yield f"the storage's size is negative: {nbytes}"
    elif nbytes and data and device == "cpu" and not source.is_mapped(data, nbytes):
        yield (
            f"the storage's data is no longer mapped: some of its {nbytes} bytes at {data:#x} "
            "were freed or unmapped by whatever owned them"
        )


def of_tensor(tensor: TensorSnapshot, shape_was_read: bool) -> Iterator[str]:
    flags, sizes, strides = tensor.flags, tensor.sizes, tensor.strides
    yield from _of_tags(tensor)
    if flags["has_symbolic_sizes_strides_"] and len(sizes) != len(strides):
        yield f"there are {len(sizes)} symbolic sizes but {len(strides)} strides"
    if not shape_was_read:
        yield from _of_policies(flags)
        return
    yield from of_flags(tensor.type, flags, sizes, strides, tensor.numel)
    answers_itself = not (flags["sizes_strides_policy_"] or flags["has_symbolic_sizes_strides_"])
    if answers_itself and tensor.type in classes.DENSE_TENSORS and 0 not in sizes:
        yield from _of_extent(tensor, cast(Shape, sizes), cast(Shape, strides))


def of_flags(
    type_: str,
    flags: Mapping[str, int],
    sizes: tuple[Number, ...],
    strides: tuple[Number, ...],
    numel: Number,
) -> Iterator[str]:
    """The problems where what a tensor caches disagrees with what it was worked out from."""
    yield from _of_policies(flags)
    if type_ in classes.DENSE_TENSORS and not flags["has_symbolic_sizes_strides_"]:
        yield from _of_cached_facts(flags, cast(Shape, sizes), cast(Shape, strides), numel)


def overrides(tensor: TensorSnapshot) -> Iterator[str]:
    """A note for each question that torch would not answer from the fields."""
    flags = tensor.flags
    if tensor.type not in (classes.TENSOR, "TensorImpl"):
        yield f"this is the TensorImpl base of the subclass {tensor.type}"
    if flags["has_symbolic_sizes_strides_"]:
        yield "the policy bits override the stored sizes: the symbolic ones are behind extra_meta_"
    if policy := max(flags["custom_sizes_strides_"], flags["python_custom_sizes_strides_"]):
        what = "strides" if policy == CUSTOM_STRIDES else "sizes and strides"
        who = "Python" if flags["python_custom_sizes_strides_"] else "C++"
        yield f"the policy bits override the stored {what}: a {who} subclass answers for them"
    for what in ("device", "layout"):
        if flags[f"{what}_policy_"]:
            yield f"the policy bits override the stored {what}: a subclass answers for it"


def _of_tags(tensor: TensorSnapshot) -> Iterator[str]:
    if tensor.dtype is None:
        yield "data_type_ is not the number of a dtype"
    if bits := tensor.release.dispatch_keys.unknown_bits(tensor.key_set):
        yield f"key_set_ has bits that name no key: {bits:#x}"


def _of_policies(flags: Mapping[str, int]) -> Iterator[str]:
    for what in ("sizes_strides", "device", "layout"):
        due = max(flags[f"custom_{what}_"], flags[f"python_custom_{what}_"])
        if what == "sizes_strides" and flags["has_symbolic_sizes_strides_"]:
            due = CUSTOM_SIZES
        if (held := flags[f"{what}_policy_"]) != due:
            yield f"{STALE_FLAG}: {what}_policy_ is {held:d}, but the other bits give {due:d}"


def _of_cached_facts(
    flags: Mapping[str, int], sizes: Shape, strides: Shape, cached: Number
) -> Iterator[str]:
    numel = contiguity.checked_product(sizes)
    if min(sizes, default=0) < 0:
        yield f"a size is negative: {min(sizes)}"
    elif numel is None:
        yield f"stale numel: numel_ is {cached}, but the product of the sizes overflows"
    elif numel != cached:
        yield f"stale numel: numel_ is {cached}, but the sizes give {numel}"
    else:
        for name, due in contiguity.flags(sizes, strides, numel).items():
            if flags[name] != due:
                yield f"{STALE_FLAG}: {name} is {not due:d}, but the sizes and strides give {due:d}"


def _of_extent(tensor: TensorSnapshot, sizes: Shape, strides: Shape) -> Iterator[str]:
    storage, offset = tensor.storage, cast(int, tensor.storage_offset)
    if storage is None:
        yield "the tensor has elements, but no storage for them"
        return
    if not isinstance(storage.nbytes, int) or tensor.dtype in (None, "undefined"):
        return
    first, last = overlap.extent(Geometry([*sizes], [*strides], offset))
    dtype = tensor.release.dtypes.named(tensor.dtype)
    needed = -(-(last + 1) * dtype.itemsize // dtype.per_byte)
    if first < 0:
        yield f"the shape reaches element {first}, before the start of its storage"
    if any(key in tensor.dispatch_keys for key in NEEDS_NO_DATA):
        return
    if needed > storage.nbytes:
        why = "" if storage.nbytes else f". {EMPTIED}"
        yield f"the shape outruns its storage: it needs {needed} bytes, of {storage.nbytes}{why}"
    elif not storage.data_ptr and storage.device != "meta":
        yield "the tensor has elements, but its storage's data pointer is null"
