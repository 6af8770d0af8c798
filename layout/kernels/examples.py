"""The call as the user gave it: its function, its arguments, its modules, and all their names."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from layout.kernels import schemas, trees
from layout.kernels.layouts import Argument
from layout.kernels.reachable import Reachable
from layout.kernels.signatures import parameters_of

GRAD = "grad"


@dataclass(frozen=True)
class Member:
    """A module's parameter or buffer, and the table of the module that holds it."""

    name: str
    expression: str
    tensor: Any
    table: Any
    key: str


class Example:
    def __init__(
        self, fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        self.fn, self.args, self.kwargs = fn, tuple(args), dict(kwargs)
        self.names: dict[Argument, str] = dict(enumerate(_positional_names(fn, args, kwargs)))
        self.names |= {keyword: keyword for keyword in [*kwargs, GRAD]}
        given: list[tuple[Argument, Any]] = [*enumerate(args), *kwargs.items()]
        self.leaves = [
            (argument, name, leaf)
            for argument, tree in given
            for name, leaf in trees.leaves(tree, self.names[argument])
        ]
        self.members = list(self._members(set(self.names.values())))
        self.names |= {each.name: each.name for each in self.members}
        self.tensors = [leaf for _, _, leaf in self.leaves if torch.is_tensor(leaf)]
        self.tensors += [each.tensor for each in self.members]

    @property
    def devices(self) -> set[Any]:
        return {each.device for each in self.tensors}

    def reach(self, *others: Callable[..., Any] | None) -> Reachable:
        """What the call, or one of these functions, can get at besides the tensors it is given."""
        objects = [(name, leaf) for _, name, leaf in self.leaves if not torch.is_tensor(leaf)]
        return Reachable([("self", self.fn), *objects, *(("reference", each) for each in others)])

    def _members(self, taken: set[str]) -> Iterator[Member]:
        """Those of the function, if it is a module or its method, and of modules given to it."""
        owners = [("", self.fn), ("", getattr(self.fn, "__self__", None))]
        for owner, module in [*owners, *((name, leaf) for _, name, leaf in self.leaves)]:
            if not isinstance(module, torch.nn.Module):
                continue
            for path, part in module.named_modules():
                for kind, table in (("parameter", part._parameters), ("buffer", part._buffers)):
                    for key, tensor in table.items():
                        inner = f"{path}.{key}".lstrip(".")
                        expression = _expression(owner or "self", kind, inner)
                        name = f"{owner or 'self'}.{inner}" if owner or inner in taken else inner
                        if tensor is not None:
                            yield Member(name, expression, tensor, table, key)


def _expression(owner: str, kind: str, path: str) -> str:
    is_dotted = all(each.isidentifier() for each in path.split("."))
    return f"{owner}.{path}" if is_dotted else f"{owner}.get_{kind}({path!r})"


def _positional_names(fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[str]:
    """The names of the parameters, as far as they can be learnt, and then `args[2]` and so on."""
    operator = getattr(fn, "_opoverload", fn)  # That of a `torch.library.custom_op`.
    if overload := schemas.overload_of(operator, args, kwargs):
        names = [each.name for each in overload._schema.arguments]
    elif isinstance(owner := getattr(fn, "__self__", None), torch.autograd.function.FunctionMeta):
        has_context = owner.setup_context is torch.autograd.Function.setup_context
        names = _parameters(owner.forward)[has_context:]
    else:
        names = _parameters(fn.forward if isinstance(fn, torch.nn.Module) else fn)
    return [*names[: len(args)], *(f"args[{index}]" for index in range(len(names), len(args)))]


def _parameters(fn: Any) -> list[str]:
    try:
        parameters = parameters_of(fn).values()
    except (TypeError, ValueError):  # A function written in C.
        return []
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
