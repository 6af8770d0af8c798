"""A healthy real tensor of every kind that users hold."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from layout.sources.probes import fake

_HIGHEST_RANK = 300


class Subclass(torch.Tensor):  # type: ignore[misc]
    pass


class Wrapper(torch.Tensor):  # type: ignore[misc]
    """A subclass with a shape but no data."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, *args: Any, **kwargs: Any) -> Any:
        return NotImplemented


def _block(dtype: Any = torch.float32) -> Any:
    return torch.arange(24).to(dtype).view(2, 3, 4).clone()


def _of_dtype(dtype: Any) -> Any:
    if str(dtype).startswith("torch.q"):
        return torch.quantize_per_tensor(torch.ones(2, 3), 0.5, 0, dtype)
    return torch.empty(2, 3, dtype=dtype)


def _inference() -> Any:
    with torch.inference_mode():
        return _block()


def _gradient() -> Any:
    leaf = _block().requires_grad_()
    (leaf * leaf).sum().backward()
    return leaf.grad


def _from_numpy() -> Any:
    import numpy

    return torch.from_numpy(numpy.zeros((4, 6))[1:, ::2])


def _nested(**layout: Any) -> Any:
    return torch.nested.nested_tensor([torch.ones(2, 3), torch.ones(4, 3)], **layout)


_DTYPES = {value for value in vars(torch).values() if isinstance(value, torch.dtype)}

SPECIMENS: dict[str, Callable[[], Any]] = {
    **{str(dtype): partial(_of_dtype, dtype) for dtype in sorted(_DTYPES, key=str)},
    **{
        f"rank {rank}": partial(torch.empty, (2, 3, 1, 4, 1, 5, *[1] * _HIGHEST_RANK)[:rank])
        for rank in (0, 1, 5, 6, 65, _HIGHEST_RANK)
    },
    "empty": lambda: torch.empty(2, 0, 3),
    "transposed": lambda: _block().transpose(0, 2),
    "sliced": lambda: _block()[1, 1:, ::2],
    "expanded": lambda: _block()[:, :1].expand(5, 2, 7, 4),
    "channels last": lambda: torch.empty(2, 3, 4, 5, memory_format=torch.channels_last),
    "changed in place": lambda: _block().add_(1).mul_(2),
    "parameter": lambda: torch.nn.Parameter(_block()),
    "with history": lambda: (_block().requires_grad_() * 2).sin(),
    "gradient": _gradient,
    "inference": _inference,
    "conjugate": lambda: _block(torch.complex64).conj(),
    "negative": lambda: _block(torch.complex64).conj().imag,
    "zero": lambda: torch._efficientzerotensor((2, 3)),
    "meta": lambda: torch.empty(2, 3, device="meta")[1],
    "sparse COO": lambda: _block().to_sparse(),
    "sparse CSR": lambda: _block()[0].to_sparse_csr(),
    "mkldnn": lambda: _block().to_mkldnn(),
    "nested": _nested,
    "jagged": lambda: _nested(layout=torch.jagged),
    "subclass": lambda: _block().as_subclass(Subclass),
    "wrapper subclass": lambda: torch.Tensor._make_wrapper_subclass(Wrapper, (2, 3)),
    "from numpy": _from_numpy,
    "shared": lambda: _block().share_memory_(),
    "fake": lambda: fake(_block(), symbolic=False),
    "symbolic": lambda: fake(_block()),
    "symbolic of rank 7": lambda: fake(torch.empty(2, 3, 1, 4, 5, 6, 7)),
}
"""For each kind of tensor, a function that makes one, or raises if this torch lacks the kind."""
