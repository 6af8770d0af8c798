"""Locate the fields of autograd's record of a tensor, and of the longer one for a view."""

from __future__ import annotations

from typing import Any

from layout.verify.live.windows.library import MUTEX, keep_alive, packed, short_string
from layout.verify.live.windows.survey import Survey

_META, _VIEW = "AutogradMeta", "DifferentiableViewMeta"


def records(survey: Survey) -> None:
    torch = survey.torch
    leaf = keep_alive(torch.ones(4).requires_grad_())
    leaf.grad = keep_alive(torch.zeros(4))
    result, retained = keep_alive(leaf * 2), keep_alive(leaf * 3)
    retained.retain_grad()
    for tensor in (leaf, result, retained, *keep_alive(leaf.unbind())):
        at = _record(survey, tensor)
        values: dict[str, int | bytes] = {
            "vptr": survey.vtable(_META, at),
            "requires_grad_": tensor.is_leaf,
            "is_view_": tensor._is_view(),
            "output_nr_": tensor.output_nr,
            "mutex_": MUTEX,
        }
        if survey.release.struct(_META)["retains_grad_"].type == "bool":
            values["retains_grad_"] = tensor.retains_grad
        elif not tensor.retains_grad:
            values["retains_grad_"] = -1  # In 1.13 it is the place of a hook in a list.
        survey.see(_META, at, values)
    _see_node(survey, _record(survey, result), "grad_fn_", "MulBackward0")
    at = _record(survey, leaf)
    _see_node(survey, at, "grad_accumulator_", "AccumulateGrad")
    survey.see(_META, at, {"grad_": leaf.grad._cdata})
    survey.measure_size(_META, at)


def options(survey: Survey) -> None:
    torch = survey.torch
    leaf = keep_alive(torch.ones(4).requires_grad_())
    at = _record(survey, leaf)
    survey.poke(_META, at, "name_", int.from_bytes(short_string(b"weight"), "little"))
    survey.see(_META, at, {"name_": short_string(str(leaf.name).encode())})
    leaf.register_hook(print)
    hooks = survey.pointer(
        _META, at, lambda word: "PreHook" in survey.class_at(survey.source.word(word))
    )
    survey.see(_META, at, {"hooks_": packed(hooks)})
    if survey.has(_META, "post_acc_grad_hooks_"):
        leaf.register_post_accumulate_grad_hook(print)
        hooks = survey.pointer_to_class(_META, at, "PostAccGradHooks")
        survey.see(_META, at, {"post_acc_grad_hooks_": hooks})
    if survey.has(_META, "grad_dtype_"):
        traits, mismatch = survey.release.traits, "allow_grad_dtype_mismatch_"
        flag, value = (f"grad_dtype_.{n}" for n in (traits.optional_flag, traits.optional_value))
        survey.see(_META, at, {flag: 0, mismatch: 0})
        for name in ("float64", "bfloat16"):
            leaf.grad_dtype = getattr(torch, name)
            number = survey.release.dtypes.named(name).number
            survey.see(_META, at, {flag: 1, value: number, mismatch: 0})
        leaf.grad_dtype = None
        survey.see(_META, at, {mismatch: 1})
    with torch.autograd.forward_ad.dual_level():
        at = _record(survey, torch._make_dual(torch.ones(2), torch.ones(2), 0))
        # make_shared puts the object right behind its two counts.
        data = survey.source.read(at, survey.release.struct(_META).size)
        tangents = survey.pointer(_META, at, lambda word: packed(word, word - 16) in data)
        survey.see(_META, at, {"fw_grad_": packed(tangents, tangents - 16)})
        for _ in range(16):  # So many, as these records have much garbage in them.
            dual = torch._make_dual(leaf.detach(), torch.ones(4), 0)
            survey.see(_VIEW, _record(survey, dual), {"shared_view_info_": 0})
            survey.see(_VIEW, _record(survey, torch.ones(2)[1:]), {"shared_view_info_": 1})


def views(survey: Survey) -> None:
    torch, traits = survey.torch, survey.release.traits
    flag, base = traits.optional_flag, f"{traits.optional_value}.base_"
    for changes in (3, 8):
        tensor = keep_alive(torch.ones(2, 2))
        for _ in range(changes):
            tensor.add_(1)
        at = _record(survey, tensor.t())
        values = {f"backward_info_.{flag}": 1, f"backward_info_.{base}": tensor._cdata}
        survey.measure_size(_VIEW, at)
        survey.see(_VIEW, at, values | {"attr_version_": changes, "shared_view_info_": 1})
    with torch.no_grad():
        untracked = tensor.t()
    for view, number in ((tensor.t(), 0), (tensor.unbind()[0], 2), (untracked, 3)):
        survey.see(_VIEW, _record(survey, view), {"creation_meta_": number})
    for value in (0, 1):  # Nothing else tells this flag from the ones that follow it.
        view = keep_alive(tensor.t())
        survey.poke(_VIEW, at := _record(survey, view), f"backward_info_.{flag}", value)
        survey.see(_VIEW, at, {f"backward_info_.{flag}": view._is_view()})


def _record(survey: Survey, tensor: Any) -> int:
    return survey.c10.call("TensorImpl::autograd_meta", keep_alive(tensor)._cdata)


def _see_node(survey: Survey, at: int, field: str, kind: str) -> None:
    node = survey.pointer_to_class(_META, at, kind)
    if survey.has("NodePtr"):  # A shared_ptr. The node starts with a weak one to itself.
        survey.see(
            _META, at, {f"{field}.pointer": node, f"{field}.control": survey.source.word(node + 16)}
        )
    else:
        survey.see(_META, at, {field: node})
