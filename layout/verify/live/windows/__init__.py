"""Find every field in a real Windows torch, which no compiler check can vouch for.

Microsoft's C++ headers come only with its compiler. But `c10.dll` exports even inline and private
methods, so each field can be given known values, and then be looked for in the object's bytes.
"""

from __future__ import annotations

from collections.abc import Callable

from layout.abi import Release
from layout.verify.live.windows import autograd, extras, storages, symbolic, tensors
from layout.verify.live.windows.survey import Survey

STEPS: dict[str, Callable[[Survey], None]] = {
    "a tensor's pointers and counts": tensors.pointers,
    "a tensor's shape, dtype and device": tensors.values,
    "a tensor's flags": tensors.flags,
    "a storage's data": storages.data,
    "a storage's flags": storages.flags,
    "symbolic numbers": symbolic.numbers,
    "a symbolic shape": symbolic.shapes,
    "ExtraMeta's names and messages": extras.messages,
    "ExtraMeta's fields for fake tensors": extras.fakes,
    "autograd's record of a tensor": autograd.records,
    "a tensor's name and hooks": autograd.options,
    "autograd's record of a view": autograd.views,
}


def mend_symbols(release: Release) -> None:
    """Make symbolic shapes work in torch 1.13 on Windows.

    That release calls a Python symbol's method by `__FUNCTION__`, which MSVC spells with its class.
    So each method is given that longer name too.
    """
    if release.name == "1.13":
        from torch.fx.experimental.symbolic_shapes import PySymInt

        for name, method in list(vars(PySymInt).items()):
            setattr(PySymInt, f"torch::jit::PythonSymIntNodeImpl::{name}", method)
