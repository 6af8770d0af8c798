"""Locate StorageImpl's fields."""

from __future__ import annotations

from typing import Any

from layout.sources import probes
from layout.verify.live.windows.extras import optional_string
from layout.verify.live.windows.library import keep_alive
from layout.verify.live.windows.survey import Survey
from layout.verify.live.windows.tensors import counts, python_slot, storage_of, storage_on

_CHECKS = {"has_data_ptr_check_": 1, "has_mutable_data_ptr_check_": 1}
_SWITCHES: dict[str, dict[str, int]] = {
    "set_resizable": {"resizable_": 1},
    "set_received_cuda": {"received_cuda_": 1},
    "set_throw_on_mutable_data_ptr": {"throw_on_mutable_data_ptr_": 1, **_CHECKS},
    "set_warn_deprecated_on_mutable_data_ptr": {
        "warn_deprecated_on_mutable_data_ptr_": 1,
        **_CHECKS,
    },
}
"""A setter, and the flags that it raises."""
_REFUSED = {"throw_on_immutable_data_ptr_": 1, "has_immutable_data_ptr_check_": 1, **_CHECKS}
SIZE_FLAGS = ("size_bytes_is_symbolic_", "size_bytes_is_heap_allocated_")


def data(survey: Survey) -> None:
    torch, c10 = survey.torch, survey.c10
    lent = torch.frombuffer(bytearray(40), dtype=torch.uint8)  # Its context is not its data.
    for tensor, sharers, device in ((torch.empty(7), 2, (3, 5)), (lent, 6, (9, 2))):
        at = storage_on(survey, tensor, *device)
        keep_alive([tensor.detach() for _ in range(sharers)])
        pointer = c10.call("StorageImpl::data_ptr", at)
        values = {
            "vptr": survey.vtable("StorageImpl", at),
            **counts(1 + sharers, 1),
            "data_ptr_.ptr_.data_": tensor.data_ptr(),
            "data_ptr_.ptr_.ctx_.pointer": c10.call("DataPtr::get_context", pointer),
            "data_ptr_.ptr_.ctx_.deleter": c10.call("DataPtr::get_deleter", pointer),
            "data_ptr_.device_.type_": device[0],
            "data_ptr_.device_.index_": device[1],
            "size_bytes_.data_": tensor.numel() * tensor.element_size(),
            "allocator_": c10.call("StorageImpl::allocator", at),
        }
        survey.measure_size("StorageImpl", at)
        survey.see("StorageImpl", at, values)
    _python_object(survey, torch.empty(3))


def flags(survey: Survey) -> None:
    c10 = survey.c10
    off = {name: 0 for raised in (*_SWITCHES.values(), _REFUSED, SIZE_FLAGS) for name in raised}

    def fresh() -> int:
        at = storage_of(survey, survey.torch.empty(3))
        c10.call("StorageImpl::set_resizable", at, 0)
        survey.see("StorageImpl", at, off)
        return at

    for setter, raised in _SWITCHES.items():
        if c10.has(f"StorageImpl::{setter}"):
            c10.call(f"StorageImpl::{setter}", at := fresh(), 1)
            survey.see("StorageImpl", at, off | raised)
    if survey.has("StorageImpl", "extra_meta_"):
        refuse = "StorageImpl::release_data_and_set_meta_custom_data_ptr_error_msg_"
        c10.call(refuse, at := fresh(), optional_string(survey, b"refused"))
        extra = {"extra_meta_": c10.call("StorageImpl::get_extra_meta", at)}
        survey.see("StorageImpl", at, off | _REFUSED | extra)
    if c10.has(getter := "StorageImpl::throw_on_immutable_data_ptr"):
        survey.poke("StorageImpl", at := fresh(), "throw_on_immutable_data_ptr_", 1)
        survey.see("StorageImpl", at, {"throw_on_immutable_data_ptr_": c10.call(getter, at) & 0xFF})
    if survey.has("StorageImpl", "materialize_fn_"):
        function = c10.address("StorageImpl::reset")  # It is never called.
        c10.call("StorageImpl::set_materializer", at := fresh(), function)
        survey.see("StorageImpl", at, off | _CHECKS | {"materialize_fn_": function})


def _python_object(survey: Survey, tensor: Any) -> None:
    if survey.c10.has("StorageImpl::pyobj_slot"):
        storage = keep_alive(probes.untyped(tensor.untyped_storage()))
        survey.see("StorageImpl", storage._cdata, python_slot(survey, storage))
