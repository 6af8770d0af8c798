"""How a pure rule becomes a method of Tensor."""

from __future__ import annotations

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from typing import Any, Concatenate, ParamSpec, TypeVar

from layout.aten.base import TensorBase
from layout.c10.marks import public
from layout.errors import CheckError
from layout.rules.geometry import Geometry, Operand
from layout.rules.key_set import CONJUGATE, NEGATIVE

_Args = ParamSpec("_Args")
_Tensor = TypeVar("_Tensor", bound=TensorBase)
_Method = TypeVar("_Method", bound=Callable[..., Any])

Rule = Callable[Concatenate[Operand, _Args], Geometry]


def method(name: str, does: str = "", /, **reasons: str) -> Callable[[_Method], _Method]:
    """`public`, for a method that traces should call Tensor's, whichever base class holds it."""

    def mark(function: _Method) -> _Method:
        function.__qualname__ = f"Tensor.{function.__name__}"
        return public(name, does, **reasons)(function)

    return mark


def view(name: str, rule: Rule[_Args], does: str) -> Callable[Concatenate[_Tensor, _Args], _Tensor]:
    """An operator that ends in `as_strided`, and so in its checks."""

    def apply(self: _Tensor, /, *args: _Args.args, **kwargs: _Args.kwargs) -> _Tensor:
        base = self.operand()
        result = rule(base, *args, **kwargs)
        if result is not base:
            self.check_strided(result)
        return self.alias(result)

    return _named(apply, name, rule, does)


def in_place(name: str, rule: Rule[_Args]) -> Callable[Concatenate[_Tensor, _Args], _Tensor]:
    """The same rule, written into the tensor's own fields."""

    def apply(self: _Tensor, /, *args: _Args.args, **kwargs: _Args.kwargs) -> _Tensor:
        base = self.operand()
        result = rule(base, *args, **kwargs)
        if self.has_key(CONJUGATE) or self.has_key(NEGATIVE):  # Torch rewrites their data.
            raise CheckError(f"{name} is not simulated for a conjugate or negative view")
        if result is not base:
            self.check_strided(result, even_meta=True)
            self.take_geometry(result)
        self.bump_version()
        return self

    does = "Changes this tensor's own sizes and strides. No view is made, and no data moves."
    return _named(apply, name, rule, does)


def pieces(
    name: str, rule: Callable[Concatenate[Geometry, _Args], list[Geometry]], does: str
) -> Callable[Concatenate[_Tensor, _Args], tuple[_Tensor, ...]]:
    def apply(self: _Tensor, /, *args: _Args.args, **kwargs: _Args.kwargs) -> tuple[_Tensor, ...]:
        results = rule(self.geometry(), *args, **kwargs)
        for result in results:
            self.check_strided(result)
        return tuple(map(self.alias, results))

    return _named(apply, name, rule, does)


def _named(function: _Method, name: str, rule: Callable[..., Any], does: str) -> _Method:
    """Give an operator the name and the arguments by which traces and `help` know it."""
    own = Parameter("self", Parameter.POSITIONAL_ONLY)
    _, *parameters = signature(rule).parameters.values()
    function.__name__ = name
    vars(function)["__signature__"] = Signature([own, *parameters])
    return method(f"Tensor::{name}", does)(function)
