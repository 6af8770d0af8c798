"""Decode each kind of object, starting from its address."""

from __future__ import annotations

from collections.abc import Callable
from types import MappingProxyType
from typing import Any

from layout.decode import invariants
from layout.decode.autograd import autograd_of
from layout.decode.snapshot import (
    Region,
    ShapeSnapshot,
    Snapshot,
    StorageSnapshot,
    Symbolic,
    TensorSnapshot,
    ValueSnapshot,
)
from layout.decode.source import Source
from layout.decode.walker import Walker, field_of, get, via
from layout.errors import MemoryFault
from layout.rules.constants import LAZY_FIELDS
from layout.rules.contiguity import FLAGS


def decode(source: Source, struct: str, address: int) -> Snapshot:
    """Decode a `struct`. Raises MemoryFault only if that struct itself is unreadable."""
    walker = Walker(source)
    return _DECODERS[struct](walker, walker.root(struct, address))


def decode_tensor(source: Source, address: int) -> TensorSnapshot:
    walker = Walker(source)
    return _tensor(walker, walker.root("TensorImpl", address))


def _sizes_and_strides(walker: Walker, region: Region) -> ShapeSnapshot:
    sizes, strides = walker.sizes_and_strides(region) or ((), ())
    return ShapeSnapshot(sizes=sizes, strides=strides, **walker.common(region))


def _value(walker: Walker, region: Region) -> ValueSnapshot:
    if region.kind == "SymInt":
        value = walker.sym_int(region, "data_", get(region, "data_"))
    elif region.kind in ("SymBool", "SymFloat"):
        value = walker.beside_node(region)
    else:
        value = walker.node_value(region)
    return ValueSnapshot(value=value, **walker.common(region))


def _storage(walker: Walker, region: Region) -> StorageSnapshot:
    dynamic_type = walker.counted(region)
    nbytes = walker.sym_int(region, "size_bytes_")
    device = walker.device(region, "data_ptr_.device_")
    walker.label(get(region, "allocator_"))
    walker.label(get(region, "data_ptr_.ptr_.ctx_.deleter"))
    # Torch leaves the flag stale when it resizes a fake tensor's storage, in ordinary use.
    is_routine = device == "meta" and isinstance(nbytes, Symbolic)
    findings = walker.notes if is_routine else walker.problems
    findings += invariants.of_size_flag(walker.release, region)
    data = get(region, "data_ptr_.ptr_.data_")
    walker.problems += invariants.of_storage_data(walker.source, data, nbytes, device)
    return StorageSnapshot(
        nbytes=nbytes,
        data_ptr=data,
        device=device,
        resizable=bool(get(region, "resizable_")),
        **walker.counts(region),
        **walker.common(region, dynamic_type),
    )


def _tensor(walker: Walker, region: Region) -> TensorSnapshot:
    release, traits = walker.release, walker.release.traits
    assert region.struct is not None
    dynamic_type = walker.counted(region)
    flags = {
        field.name: bool(field.read(region.data))
        if field.bit_width == 1
        else field.read(region.data)
        for field in region.struct
        if field.is_bit_field
    }
    plain = walker.sizes_and_strides(region, "sizes_and_strides_.")
    shape: dict[str, Any] = {
        "sizes": plain[0] if plain else (),
        "strides": plain[1] if plain else (),
        "storage_offset": get(region, "storage_offset_"),
        "numel": get(region, "numel_"),
    }
    storage = _storage_of(walker, region)
    if counter := walker.member(region, "version_counter_"):
        walker.counted(counter)
    symbolic = _symbolic_shape(walker, region)
    if flags["has_symbolic_sizes_strides_"]:
        if symbolic is None:
            walker.problems.append("the tensor is marked as symbolic, but has no symbolic shape")
        shape = symbolic or shape
    version = get(counter, "version_") if counter else None
    dtype = release.dtypes.numbered(get(region, "data_type_"))
    has_device = get(region, f"device_opt_.{traits.optional_flag}")
    values = {
        **shape,
        "dtype": dtype and dtype.name,
        "itemsize": dtype.itemsize if dtype else 0,
        "device": walker.device(region, f"device_opt_.{traits.optional_value}")
        if has_device
        else None,
        "flags": MappingProxyType(flags),
        "key_set": get(region, "key_set_"),
        "dispatch_keys": release.dispatch_keys.names(get(region, "key_set_")),
        "version": version,
        "storage": storage,
        "autograd": autograd_of(walker, region, version),
        **walker.counts(region),
    }
    draft = TensorSnapshot(**values, **walker.common(region, dynamic_type))
    walker.problems += invariants.of_tensor(draft, shape_was_read=plain is not None)
    walker.notes += invariants.overrides(draft)
    return TensorSnapshot(**values, **walker.common(region, dynamic_type))


def _storage_of(walker: Walker, tensor: Region) -> StorageSnapshot | None:
    """Decode a tensor's storage, in a walk of its own so that its snapshot can stand alone."""
    address, inner = get(tensor, "storage_"), Walker(walker.source)
    if not address:
        return None
    try:
        snapshot = _storage(inner, inner.root("StorageImpl", address, via(tensor, "storage_")))
    except MemoryFault as fault:
        walker.unreadable("storage_", address, fault)
        return None
    walker.absorb(inner)
    return snapshot


def _symbolic_shape(walker: Walker, tensor: Region) -> dict[str, Any] | None:
    traits = walker.release.traits
    region = walker.member(tensor, "extra_meta_")
    if region and region.kind != traits.symbolic_shape_struct:
        region = walker.member(region, "symbolic_shape_meta_")
    if region is None:
        return None
    assert region.struct is not None
    vectors = {f.name: walker.vector(region, f.name) for f in region.struct if "Vector" in f.type}
    offset, numel = walker.sym_int(region, "storage_offset_"), walker.sym_int(region, "numel_")
    for name in FLAGS:
        if field_of(region, name).type == "SymBool":
            walker.beside_node(region, name)
    if (
        traits.lazy_symbolic_facts
        and not get(region, "available_") >> LAZY_FIELDS.index("numel_") & 1
    ):
        numel = Symbolic("not computed yet")
    sizes, strides = vectors["sizes_"], vectors["strides_"]
    return {"sizes": sizes, "strides": strides, "storage_offset": offset, "numel": numel}


_DECODERS: dict[str, Callable[[Walker, Region], Snapshot]] = {
    "TensorImpl": _tensor,
    "StorageImpl": _storage,
    "SizesAndStrides": _sizes_and_strides,
    **dict.fromkeys(("SymInt", "SymBool", "SymFloat", "SymNodeImpl"), _value),
}
