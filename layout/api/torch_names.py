"""The names of the `torch` module that are not factories: its constants, and its functions."""

from __future__ import annotations

from functools import cache
from types import MethodType
from typing import Any

from layout.aten import alternatives, factories
from layout.aten.spellings import Size, constant
from layout.aten.tensor import Tensor
from layout.c10.handle import checked
from layout.c10.marks import public
from layout.errors import UnsupportedRelease
from layout.rules import formats

_CONSTANTS = (
    *(formats.CONTIGUOUS, formats.CHANNELS_LAST, formats.CHANNELS_LAST_3D, formats.PRESERVE),
    *("strided", *factories.STORAGELESS),
)

_FUNCTIONS = """
    adjoint as_strided broadcast_to chunk clone conj detach diagonal dsplit equal flatten hsplit
    imag is_complex is_conj is_neg moveaxis movedim narrow numel permute ravel real reshape
    resolve_conj resolve_neg select split split_with_sizes squeeze swapaxes swapdims t
    tensor_split transpose unbind unflatten unsqueeze view_as_complex view_as_real vsplit
"""
FUNCTIONS = tuple(_FUNCTIONS.split())
"""`torch.transpose(x, 0, 1)` is `x.transpose(0, 1)`, and so with each of these."""

_METHODS = {"numel": "nelement"}
"""The method `numel` is C++'s, which has no answer for a symbolic tensor."""

_KEYWORDS = {"split_size_or_sections": "split_size"}

_OTHERWISE = (
    "it has torch's factories and views, and no arithmetic. Make the values with numpy, and give "
    "them to sim.tensor; or `c10-layout trace` runs the script on real torch"
)


def look_up(sim: Any, name: str) -> Any:
    if name in FUNCTIONS:
        return MethodType(_function(name), sim)
    if name in _CONSTANTS:
        return constant(name)
    if name == "Size":
        return Size
    if name.islower() and not name.endswith("_"):
        try:
            return constant(vars(sim)["machine"].release.dtypes.named(name).name)
        except UnsupportedRelease as error:
            raise AttributeError(str(error)) from None
        except KeyError:  # It is not a dtype.
            pass
    raise alternatives.missing("a simulator", name, _OTHERWISE)


@cache
def _function(name: str) -> Any:
    def function(sim: Any, input: Tensor, *args: Any, **kwargs: Any) -> Any:
        member = getattr(checked(sim.machine, input, Tensor), _METHODS.get(name, name))
        kwargs = {_KEYWORDS.get(key, key): value for key, value in kwargs.items()}
        return member if isinstance(member, Tensor) else member(*args, **kwargs)

    function.__name__, function.__qualname__ = name, f"Simulator.{name}"
    return public(f"sim.{name}")(function)
