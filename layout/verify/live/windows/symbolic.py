"""Locate the fields of symbolic numbers, and of the struct that holds a symbolic shape."""

from __future__ import annotations

import math
import struct
from typing import Any

from layout.rules import words
from layout.rules.constants import LAZY_FIELDS, MAX_INLINE
from layout.sources import probes
from layout.verify.live.windows import storages
from layout.verify.live.windows.library import (
    MUTEX,
    address_of_copy,
    keep_alive,
    packed,
    scratch_space,
)
from layout.verify.live.windows.survey import Survey
from layout.verify.live.windows.tensors import counts, orders, storage_of


def numbers(survey: Survey) -> None:
    c10 = survey.c10
    c10.call("SymFloat::SymFloat", at := scratch_space(16), 2.7, having="@N@Z")
    survey.see("SymFloat", at, {"data_": struct.pack("<d", 2.7), "ptr_": 0})
    if survey.has("SymBool"):
        for value in (0, 1):
            c10.call("SymBool::SymBool", at := scratch_space(16), value, having="@_N@Z")
            survey.see("SymBool", at, {"data_": value, "ptr_": 0})
    if survey.release.traits.promotes_negative:
        _constant_nodes(survey, words.MIN_INLINE - 12345)


def shapes(survey: Survey) -> None:
    """Locate the fields of a symbolic shape.

    Only the offset is a symbol, so that every other value is a plain number to look for.
    """
    torch, name = survey.torch, survey.release.traits.symbolic_shape_struct
    symbolic = keep_alive(probes.fake(torch.empty(3, 5)))
    at = storage_of(survey, torch.empty(symbolic.shape, device="meta"))
    survey.see("StorageImpl", at, dict.fromkeys(storages.SIZE_FLAGS, 1))
    if survey.release.traits.lazy_symbolic_facts:
        _new_shape(survey)
    for sizes, strides, answers in orders():
        tensor = keep_alive(torch.empty(0, device="meta"))
        offset = survey.returned("TensorImpl::sym_size", symbolic._cdata, 0)
        _set_shape(survey, tensor._cdata, sizes, strides, offset)
        at = _shape_of(survey, tensor, packed(*sizes))
        survey.measure_size(name, at)
        if survey.release.traits.lazy_symbolic_facts:
            _fill_in(survey, at, sizes, strides)
        offset = survey.returned("TensorImpl::sym_storage_offset", tensor._cdata)  # A clone.
        values = {"numel_.data_": math.prod(sizes), "storage_offset_.data_": offset}
        _vectors(survey, at, "SymDimVector", sizes_=sizes, strides_=strides)
        suffix = ".data_" if survey.has("SymBool") else ""
        survey.see(name, at, values | {flag + suffix: value for flag, value in answers.items()})


def _set_shape(survey: Survey, at: int, sizes: Any, strides: Any, offset: int) -> None:
    arrays = (
        address_of_copy(packed(address_of_copy(packed(*each)), len(each)))
        for each in (sizes, strides)
    )
    flag = survey.release.struct("OptionalDevice")[survey.release.traits.optional_flag]
    optional = address_of_copy(packed(offset, 1) if flag.offset else packed(1, offset))
    survey.c10.call("TensorImpl::set_sizes_and_strides", at, *arrays, optional, having="SymInt")


def _shape_of(survey: Survey, tensor: Any, sizes: bytes) -> int:
    at, c10 = tensor._cdata, survey.c10
    if c10.has("TensorImpl::get_extra_meta"):
        extra = c10.call("TensorImpl::get_extra_meta", at)
        shape = c10.call("TensorImpl::symbolic_shape_meta", at)
        survey.see("ExtraMeta", extra, {"symbolic_shape_meta_": shape})
    else:
        extra = shape = survey.pointer(
            "TensorImpl", at, lambda w: sizes in survey.source.read(w, 64)
        )
    survey.see("TensorImpl", at, {"extra_meta_": extra, "has_symbolic_sizes_strides_": 1})
    return shape


def _fill_in(survey: Survey, at: int, sizes: Any, strides: Any) -> None:
    """Ask for each lazy fact in turn, and watch its bit come on."""
    c10, name = survey.c10, "SymbolicShapeMeta"
    fields = [field for field in LAZY_FIELDS if survey.has(name, field)]
    for field in fields:
        c10.call(f"{name}::{field[:-1]}", at, scratch_space(16), having="@XZ")
        known = (c10.call(f"{name}::has_{each[:-1]}", at) & 0xFF for each in fields)
        survey.see(name, at, {"available_": sum(bit << i for i, bit in enumerate(known))})
    if "materialized_sizes_" in fields:
        _vectors(survey, at, "DimVector", materialized_sizes_=sizes, materialized_strides_=strides)


def _new_shape(survey: Survey) -> None:
    """Locate the mutex and `strides_valid_` in a new SymbolicShapeMeta.

    No method sets `strides_valid_`, but without it not even an empty shape is contiguous.
    """
    c10, name = survey.c10, "SymbolicShapeMeta"
    c10.call(
        f"{name}::{name}", at := scratch_space(2 * survey.release.struct(name).size), having="@XZ"
    )
    survey.see(name, at, {"mutables_": MUTEX})
    for value in (0, 1):
        survey.poke(name, at, "strides_valid_", value)
        answer = c10.call(f"{name}::compute_contiguous", at, scratch_space(16))
        survey.see(name, at, {"strides_valid_": survey.source.read(answer, 1)})


def _vectors(survey: Survey, at: int, kind: str, **vectors: Any) -> None:
    """Locate the SmallVectors of a symbolic shape, and their members.

    Each is known by its items, as two vectors of one shape have the same length.
    """
    name = survey.release.traits.symbolic_shape_struct
    for path, items in vectors.items():
        start = at + survey.release.struct(name)[path].offset
        data = packed(*items)
        begin = survey.pointer_to_bytes(kind, start, data)
        values: dict[str, int | bytes] = {"BeginX": begin, "InlineElts": data}
        survey.see(name, at, {f"{path}.BeginX": begin})
        survey.see(kind, start, values | {"Size": len(items), "Capacity": MAX_INLINE})


def _constant_nodes(survey: Survey, value: int) -> None:
    at = address_of_copy(packed(value))
    survey.c10.call("SymInt::promote_to_negative", at)
    node = survey.c10.call("SymInt::toSymNodeImplUnowned", at)
    name = "ConstantSymNodeImpl"
    payload, index = survey.release.struct(name)["value_"].fields
    survey.measure_size(name, node)
    for _ in range(2):
        survey.c10.call("SymInt::toSymNode", at, scratch_space(8))  # Each gives a new reference.
    survey.see(name, node, {"vptr": survey.vtable(name, node), **counts(3, 1), payload.path: value})
    for number, code in enumerate(("_J", "_N")):  # The variant holds an int64_t, or a bool.
        template = f"?${name}@{code}"
        survey.c10.call(
            f"{template}::{template}", node := scratch_space(64), 1, having=f"@{code}@Z"
        )
        survey.see(name, node, {index.path: number, payload.path: b"\1"})
