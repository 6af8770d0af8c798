"""Locate TensorImpl's fields."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from layout.verify.live.windows.library import Library, address_of_copy, keep_alive, packed
from layout.verify.live.windows.survey import Survey

_HAS_PYTHON_OBJECT = 1 << 63

CONTIGUITY = (
    "is_contiguous_",
    "is_channels_last_contiguous_",
    "is_channels_last_3d_contiguous_",
    "is_channels_last_",
    "is_channels_last_3d_",
    "is_non_overlapping_and_dense_",
)
_ORDERS = {
    ((2, 3, 4, 5), (60, 20, 5, 1)): (1, 0, 0, 0, 0, 1),
    ((2, 3, 4, 5), (60, 1, 15, 3)): (0, 1, 0, 1, 0, 1),
    ((2, 3, 4, 5), (120, 1, 30, 6)): (0, 0, 0, 1, 0, 0),
    ((2, 3, 4, 5, 6), (360, 1, 90, 18, 3)): (0, 0, 1, 0, 1, 1),
    ((2, 3, 4, 5, 6), (720, 1, 180, 36, 6)): (0, 0, 0, 0, 1, 0),
    ((3, 7), (1, 3)): (0, 0, 0, 0, 0, 1),
    ((3,), (4,)): (0, 0, 0, 0, 0, 0),
}

_SWITCHES: dict[str, dict[str, int]] = {
    "set_wrapped_number": {"is_wrapped_number_": 1},
    "set_storage_access_should_throw": {"storage_access_should_throw_": 1},
    "set_custom_device": {"custom_device_": 1, "device_policy_": 1},
    "set_custom_layout": {"custom_layout_": 1, "layout_policy_": 1},
    "set_python_custom_device": {"python_custom_device_": 1, "device_policy_": 1},
    "set_python_custom_layout": {"python_custom_layout_": 1, "layout_policy_": 1},
    "set_custom_sizes_strides": {"custom_sizes_strides_": 1, "sizes_strides_policy_": 1},
    "set_python_custom_sizes_strides": {
        "python_custom_sizes_strides_": 1,
        "sizes_strides_policy_": 1,
    },
}
"""A setter, and the flags that it raises when it is given 1."""


def orders() -> Iterator[tuple[tuple[int, ...], tuple[int, ...], dict[str, int]]]:
    """Sizes, strides and their contiguity flags. Between them they tell every flag apart."""
    for (sizes, strides), answers in _ORDERS.items():
        yield sizes, strides, dict(zip(CONTIGUITY, answers, strict=True))


def python_slot(survey: Survey, owner: object) -> dict[str, int]:
    """What an object holds once Python has wrapped it, under each release's names."""
    values = {"pyobj_": id(owner)}
    if survey.has("PyObjectSlot", "pyobj_interpreter_") or not survey.has("PyObjectSlot"):
        python = Library(survey.libraries / "torch_python.dll")
        values["pyobj_interpreter_"] = python.call("getPyInterpreter")
    return values | {f"pyobj_slot_.{name}": value for name, value in values.items()}


def counts(strong: int, weak: int, flag: int = 0) -> dict[str, int]:
    return {
        "refcount_": strong,
        "weakcount_": weak,
        "combined_refcount_": strong | weak << 32 | flag,
    }


def storage_of(survey: Survey, tensor: Any) -> int:
    return survey.pointer_to_class("TensorImpl", keep_alive(tensor)._cdata, "StorageImpl")


def storage_on(survey: Survey, tensor: Any, kind: int, index: int) -> int:
    """The tensor's storage, relabelled with a device that need not exist."""
    at = storage_of(survey, tensor)
    pointer = survey.c10.call("StorageImpl::data_ptr", at)
    survey.c10.call("DataPtr::unsafe_set_device", pointer, kind | index << 8)
    return at


def pointers(survey: Survey) -> None:
    torch = survey.torch
    for views, weak, changes in ((2, 4, 7), (5, 1, 11)):
        tensor = torch.zeros(3, 9)
        for _ in range(changes):
            tensor.add_(1)
        keep_alive([tensor.view(-1) for _ in range(views)])  # Each holds its base.
        keep_alive([torch._C._WeakTensorRef(tensor) for _ in range(weak)])
        at = keep_alive(tensor.requires_grad_())._cdata
        counter = survey.pointer_to_class("TensorImpl", at, "VersionCounter")
        survey.measure_size("TensorImpl", at)
        survey.see(
            "TensorImpl",
            at,
            {
                "vptr": survey.vtable("TensorImpl", at),
                **counts(1 + views, 1 + weak, _HAS_PYTHON_OBJECT),
                "storage_": survey.pointer_to_class("TensorImpl", at, "StorageImpl"),
                "autograd_meta_": survey.c10.call("TensorImpl::autograd_meta", at),
                "version_counter_": counter,
                **python_slot(survey, tensor),
            },
        )
        survey.measure_size("VersionCounter", counter)
        survey.see(
            "VersionCounter",
            counter,
            {
                "vptr": survey.vtable("VersionCounter", counter),
                **counts(1 + views, 1),
                "version_": changes,
            },
        )


def values(survey: Survey) -> None:
    torch, release = survey.torch, survey.release
    flag, device = release.traits.optional_flag, release.traits.optional_value
    for sizes, offset, dtype, (kind, index) in (
        ((7, 4, 6), 9, "float64", (9, 5)),
        ((3, 8), 2, "int16", (13, 2)),
        ((2, 3, 1, 4, 1, 5, 6), 13, "bool", (4, 7)),
    ):
        whole = keep_alive(torch.empty(1000, dtype=getattr(torch, dtype)))
        tensor = keep_alive(whole.as_strided(sizes, [3 * size for size in sizes], offset))
        at, storage = tensor._cdata, storage_on(survey, torch.empty(1), kind, index)
        survey.c10.call("TensorImpl::set_storage_keep_dtype", at, address_of_copy(packed(storage)))
        survey.see(
            "TensorImpl",
            at,
            {
                **_shape(survey, tensor),
                "storage_offset_": offset,
                "numel_": tensor.numel(),
                "data_type_": release.dtypes.named(dtype).number,
                f"device_opt_.{device}.type_": kind,
                f"device_opt_.{device}.index_": index,
                f"device_opt_.{flag}": 1,
                "key_set_": survey.returned("TensorImpl::key_set", at),
            },
        )
    undefined = survey.c10.call("UndefinedTensorImpl::singleton")
    survey.see("TensorImpl", undefined, {f"device_opt_.{flag}": 0})


def flags(survey: Survey) -> None:
    torch, c10 = survey.torch, survey.c10
    off = {name: 0 for raised in _SWITCHES.values() for name in raised}
    off |= {"reserved_": 0, "has_symbolic_sizes_strides_": 0}
    for sizes, strides, answers in orders():
        survey.see(
            "TensorImpl", keep_alive(torch.empty_strided(sizes, strides))._cdata, off | answers
        )
    for setter, raised in _SWITCHES.items():
        at = keep_alive(torch.empty(()))._cdata
        survey.see("TensorImpl", at, off)
        c10.call(f"TensorImpl::{setter}", at, 1)
        survey.see("TensorImpl", at, off | raised)
    at = keep_alive(torch.empty(3))._cdata
    c10.call("TensorImpl::ReserveSpace", at, 100)
    survey.see("TensorImpl", at, off | {"reserved_": 1})
    for value in (0, 1):  # Its setter ignores the argument, so write it, and ask the getter.
        survey.poke("TensorImpl", at, "allow_tensor_metadata_change_", value)
        allowed = c10.call("TensorImpl::allow_tensor_metadata_change", at) & 0xFF
        survey.see("TensorImpl", at, {"allow_tensor_metadata_change_": allowed})


def _shape(survey: Survey, tensor: Any) -> dict[str, int | bytes]:
    sizes, strides = packed(*tensor.shape), packed(*tensor.stride())
    if tensor.dim() > 5:
        block = survey.pointer_to_bytes("TensorImpl", tensor._cdata, sizes + strides)
        held: dict[str, int | bytes] = {"outOfLineStorage_": block}
    else:
        held = {"inlineStorage_": sizes}
    return {f"sizes_and_strides_.{k}": v for k, v in (held | {"size_": tensor.dim()}).items()}
