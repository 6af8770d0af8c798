"""Locate ExtraMeta's fields. Most setters only store a pointer, so any number will do."""

from __future__ import annotations

import struct

from layout.verify.live.windows.library import (
    address_of_copy,
    keep_alive,
    packed,
    scratch_space,
    short_string,
)
from layout.verify.live.windows.survey import Survey

_MARK = 0x1234_5678_0000
"""A made-up address to search for. No code reads through it."""


def messages(survey: Survey) -> None:
    c10, name = survey.c10, "ExtraMeta"
    has_names = survey.has(name, "named_tensor_meta_")
    if has_names:
        at = keep_alive(survey.torch.empty(2, names=("rows",)))._cdata
        names = c10.call("TensorImpl::named_tensor_meta", at)
        extra = survey.pointer("TensorImpl", at, lambda w: survey.pointer(name, w, names.__eq__))
        survey.see(name, extra, {"named_tensor_meta_": names})
    if not survey.has(name, "backend_meta_"):
        return
    pointers = {"symbolic_shape_meta_": _MARK}  # In the order of the constructor's arguments.
    if has_names:
        pointers["named_tensor_meta_"] = _MARK + 16
    pointers["backend_meta_"] = _MARK + 32
    value, flag = survey.release.traits.optional_value, survey.release.traits.optional_flag
    fields = "custom_data_ptr_error_msg_", "custom_storage_error_msg_"
    for texts in ((b"no data", None), (None, b"no storage")):
        arguments = [address_of_copy(packed(each)) for each in pointers.values()]
        arguments += [optional_string(survey, text) for text in texts]
        at = scratch_space(2 * survey.release.struct(name).size)
        c10.call("ExtraMeta::ExtraMeta", at, *arguments, having="BackendMeta")
        survey.see(name, at, pointers)
        for field, text in zip(fields, texts, strict=True):
            survey.see(name, at, {f"{field}.{flag}": text is not None})
            survey.see(name, at, {f"{field}.{value}": text} if text else {})


def fakes(survey: Survey) -> None:
    if not survey.c10.has("TensorImpl::get_extra_meta"):
        return
    value, flag = survey.release.traits.optional_value, survey.release.traits.optional_flag
    tensor = keep_alive(survey.torch.empty((), device="meta"))._cdata
    extra = survey.c10.call("TensorImpl::get_extra_meta", tensor)
    survey.measure_size("ExtraMeta", extra)
    optionals = "fake_device_", "fake_dispatch_keys_", "fake_item_memo_"
    survey.see("ExtraMeta", extra, {f"{name}.{flag}": 0 for name in optionals})
    survey.c10.call("TensorImpl::set_wrapped_number", tensor, 1)

    def pointer(number: int) -> int:
        """A smart pointer. With no control block, a shared one never lets go."""
        return address_of_copy(packed(_MARK + number, 0))

    settings: dict[str, tuple[list[int], dict[str, int | bytes]]] = {
        "fake_tensor_mode_": ([pointer(16)], {"": packed(_MARK + 16, 0)}),
        "real_tensor_": ([pointer(32)], {"": _MARK + 32}),
        "symbolic_wrapped_number_": ([pointer(48)], {"": _MARK + 48}),
        "fake_dispatch_keys_": (
            [address_of_copy(packed(_MARK, 1))],
            {f".{value}": _MARK, f".{flag}": 1},
        ),
        "fake_item_memo_": (
            [pointer(64), address_of_copy(packed(9, 1))],
            {f".{value}": packed(_MARK + 64), f".{flag}": 1},
        ),
        "fake_device_": (
            [9 | 3 << 8],
            {f".{value}.type_": 9, f".{value}.index_": 3, f".{flag}": 1},
        ),
    }
    for field, (arguments, members) in settings.items():
        if survey.has("ExtraMeta", field):
            survey.see("ExtraMeta", extra, {f"{field}.{flag}": 0})
            survey.c10.call(f"TensorImpl::set_{field[:-1]}", tensor, *arguments)
            survey.see("ExtraMeta", extra, {field + path: v for path, v in members.items()})
    if survey.has("ExtraMeta", "fake_constant_"):
        _constant(survey)
    if survey.has("ExtraMeta", "fake_sym_memos_"):
        _memos(survey, tensor, extra)


def optional_string(survey: Survey, text: bytes | None) -> int:
    """Build an optional string, and give its address.

    It follows the model's layout. If that were wrong, the text would not be found afterwards.
    """
    layout, traits = survey.release.struct("OptionalString"), survey.release.traits
    data = bytearray(layout.size)
    if text is not None:
        start = layout[traits.optional_value].offset
        data[start : start + 32] = short_string(text)
        layout[traits.optional_flag].write(data, 1)
    return address_of_copy(bytes(data))


def _constant(survey: Survey) -> None:
    c10, torch = survey.c10, survey.torch
    fake, real = keep_alive(torch.empty(2, device="meta"))._cdata, keep_alive(torch.empty(2))._cdata
    mode, nothing = (
        scratch_space(1024),
        address_of_copy(bytes(64)),
    )  # Releases differ in how many arguments it takes.
    c10.call("FakeTensorMode::FakeTensorMode", mode, *[nothing] * 6, having="@V?$shared_ptr")
    c10.call("TensorImpl::set_fake_tensor_mode", fake, address_of_copy(packed(mode, 0)))
    c10.call("TensorImpl::set_fake_device", fake, 0xFF00)  # The CPU, with no index.
    c10.call("FakeTensorMode::set_constant", mode, fake, address_of_copy(packed(real)))
    survey.see("ExtraMeta", c10.call("TensorImpl::get_extra_meta", fake), {"fake_constant_": real})


def _memos(survey: Survey, tensor: int, extra: int) -> None:
    """Locate the members of the hash table `fake_sym_memos_`.

    A new table has eight buckets of two pointers, which all lead to the head of its list.
    """
    source = survey.source

    def are_buckets(address: int) -> bool:
        head = source.word(address)
        return source.read(address, 128) == packed(head) * 16 and source.word(head) == head

    first = survey.pointer("ExtraMeta", extra, are_buckets)
    members: dict[str, int | bytes] = {
        "_Traitsobj": struct.pack("<f", 1),
        "_Myhead": survey.source.word(first),
        "_Myfirst": first,
        "_Mylast": first + 128,
        "_Myend": first + 128,
        "_Mask": 7,
        "_Maxidx": 8,
    }
    for count in range(4):
        values = members | {"_Mysize": count}
        survey.see("ExtraMeta", extra, {f"fake_sym_memos_.{k}": v for k, v in values.items()})
        key = address_of_copy(short_string(b"memo %d" % count))
        survey.c10.call("TensorImpl::set_fake_sym_memo", tensor, key, address_of_copy(packed(5)), 1)
