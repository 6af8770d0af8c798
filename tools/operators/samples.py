"""The calls to check: for each operator, a few of PyTorch's samples in each form that it has."""

import random
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch.testing._internal import common_methods_invocations as opinfos

from layout.kernels.report import KernelError
from layout.testing import check_kernel

# The jiterator's samples claim the CPU, but it runs only on a GPU.
OPERATORS = {each.full_name: each for each in opinfos.op_db if "jiterator" not in each.name}


@dataclass(frozen=True)
class Case:
    form: str
    fn: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def failures(name: str, samples: int = 2) -> Iterator[tuple[Case, list[Any]]]:
    """Each call of this operator, and what `check_kernel` holds against it."""
    # The samples seed each random operator themselves, which would hide from us that it is random.
    unseeded = mock.patch.object(opinfos, "wrapper_set_seed", lambda op, *a, **k: op(*a, **k))
    with unseeded, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for case in list(_cases(OPERATORS[name], samples)):
            try:
                check_kernel(case.fn, case.args, case.kwargs)
            except KernelError as error:
                yield case, error.failures
            else:
                yield case, []


def _cases(operator: Any, samples: int) -> Iterator[Case]:
    """In float32 and complex64, with gradients. An operator that has neither gets another dtype."""
    supported = operator.supported_dtypes("cpu")
    dtypes = [each for each in (torch.float32, torch.complex64) if each in supported]
    others = [each for each in (torch.int64, torch.float64) if each in supported]
    for dtype in dtypes or others[:1]:
        has_grad = operator.supports_autograd and dtype in operator.supported_backward_dtypes("cpu")
        for args, kwargs in _samples(operator, dtype, has_grad, samples):
            yield Case(f"{dtype}", operator.op, args, kwargs)
    for dtype in (dtypes or others)[:1]:
        for args, kwargs in _samples(operator, dtype, False, samples):
            yield from _writing_cases(operator, args, kwargs)


def _writing_cases(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[Case]:
    first, *rest = args
    if operator.inplace_variant and torch.is_tensor(first):
        case = Case("in place", operator.inplace_variant, args, kwargs)
        if _runs(case.fn, (first.clone(), *rest), kwargs):
            yield case
    if operator.supports_out:
        result = operator.op(*args, **kwargs)
        many = isinstance(result, tuple | list)
        if not all(map(torch.is_tensor, result if many else [result])):
            return
        out = tuple(map(torch.zeros_like, result)) if many else torch.zeros_like(result)
        if _runs(operator.op, args, kwargs | {"out": out}):
            yield Case("out=", operator.op, args, kwargs | {"out": out})


def _samples(operator: Any, dtype: Any, has_grad: bool, count: int) -> list[tuple[Any, Any]]:
    """A seeded choice among those with a tensor of several elements, the highest rank first."""
    torch.manual_seed(0)
    usable = []
    for sample in operator.sample_inputs("cpu", dtype, requires_grad=has_grad):
        args = (sample.input, *sample.args)
        leaves = torch.utils._pytree.tree_leaves((args, sample.kwargs))
        ranks = [each.dim() for each in leaves if torch.is_tensor(each) and each.numel() > 1]
        if ranks:
            usable.append((max(ranks), args, sample.kwargs))
    random.Random(0).shuffle(usable)
    highest = max(usable, key=lambda each: each[0], default=None)
    usable.sort(key=lambda each: each is not highest)
    return [(args, kwargs) for _, args, kwargs in usable[:count]]


def _runs(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """A sample that broadcasts its first argument, for one, has no in-place form."""
    try:
        fn(*args, **kwargs)
    except (RuntimeError, TypeError, ValueError):
        return False
    return True
