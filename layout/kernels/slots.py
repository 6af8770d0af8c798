"""One tensor of the call, and the poisoned memory in which each run gets its own copy of it.

    | guard | offset | the elements, with any gaps | room to spare | guard |
            ^ the tensor's storage starts here

The room is enough for the widest layout, so that a kernel which takes the tensor for contiguous,
or steps through it with another's strides, meets only poison.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import torch

from layout.kernels import fillers, storages
from layout.kernels.isolation import pages
from layout.kernels.layouts import (
    ALIGNMENT,
    HUGE_STRIDES,
    Argument,
    Placement,
    fenced_placements,
    placements,
)
from layout.wording import counted

GUARD = 1 << 16  # Bytes.

_ADDRESSED = ("cpu", "cuda")
_HAVE_COMPLEX = (torch.float16, torch.float32, torch.float64)
_VAST = 1 << 24  # Bytes. Gaps beyond this are not worth filling.


def is_movable(tensor: Any) -> bool:
    """It has elements, and they are all that there is to it."""
    return bool(
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        and tensor.layout == torch.strided
        and not (tensor.is_quantized or tensor.is_nested or tensor.is_meta)
        and not tensor._is_zerotensor()
        and tensor.numel()
    )


def has_addresses(device: Any) -> bool:
    """Whether a storage's pointer can be added to, as a slice does. On MPS it is a handle."""
    return device.type in _ADDRESSED


def placement_of(tensor: Any) -> Placement:
    shape = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
    return Placement(*shape, tensor.is_conj(), tensor.is_neg())


def viewed(storage: Any, dtype: Any, placement: Placement) -> Any:
    """A tensor over `storage`. To autograd it is no view, so it may be changed in place."""
    tensor = torch.empty(0, dtype=dtype, device=storage.device)
    tensor.set_(storage, placement.offset, placement.sizes, placement.strides)
    tensor = tensor.conj() if placement.conjugate else tensor
    return (torch._neg_view(tensor) if placement.negative else tensor).detach()


def resolved(tensor: Any) -> Any:
    return tensor.detach().resolve_conj().resolve_neg()


def stored(values: Any, placement: Placement) -> Any:
    """The part of `values` that `placement` stores: one slice of each expanded dimension."""
    return values[tuple(slice(size) for size in placement.stored_sizes)]


def is_vast(placement: Placement, itemsize: int) -> bool:
    """Nearly all of it is gaps, as in one column of a huge matrix."""
    needed = math.prod(placement.sizes)
    return (placement.end - placement.offset - 8 * needed) * itemsize > _VAST


class Slot:
    """`is_fenced` puts inaccessible pages around its memory."""

    def __init__(
        self, example: Any, argument: Argument, name: str, serial: int, is_fenced: bool = False
    ) -> None:
        self.example, self.argument, self.name, self._serial = example, argument, name, serial
        self.expression = name  # Python that gives the example.
        self.values = resolved(example)
        self.dtype, self.itemsize = example.dtype, example.element_size()
        self.is_gradient = False
        self.is_inexact = fillers.is_inexact(self.dtype)
        self.plain = Placement.contiguous(example.shape)
        self.given = self._as_given()
        self.home = self.plain  # Where it stays while another tensor is being moved.
        self.placements = placements(
            self.given,
            self.itemsize,
            can_conjugate=example.is_complex(),
            can_negate=self.dtype in _HAVE_COMPLEX,
        )
        self._room = max(each.room for each in self.placements if not self.is_bare(each))
        self._poison = fillers.poison(self.values, serial)
        self._lead = GUARD if has_addresses(example.device) else 0
        self._storages = storages.Storages(f"`{name}`", example.device, self.itemsize, is_fenced)
        self._memory: Any = None
        self._before: Any = None  # A copy of the memory, from before the kernel ran.
        self._holds: tuple[Placement, Any, bool] | None = None

    def fenced_placements(self) -> dict[Placement, str]:
        home = self.plain if self.is_bare(self.home) else self.home
        return fenced_placements(home, self.itemsize)

    def is_bare(self, placement: Placement) -> bool:
        """Whether it gets a storage of its own for one run, without guards of poison."""
        return bool(placement.fence) or is_vast(placement, self.itemsize)

    def place(self, placement: Placement, values: Any, with_decoys: bool) -> Any:
        """A new tensor that holds `values`."""
        if self.is_bare(placement):
            storage = self._storages.bare(placement, self._filler(with_decoys))
            return self.place_in(storage, placement, values)
        held = self._holds
        if not held or held[0] != placement or held[1] is not values or held[2] != with_decoys:
            self._lay(placement, values, with_decoys)
        self._holds = None  # Until `is_intact` has seen that the kernel left it so.
        self._laid = placement, values, with_decoys
        self._storages.name(self._lead, placement)
        return self.read(self._memory, placement)

    def place_in(self, storage: Any, placement: Placement, values: Any) -> Any:
        """A new tensor over `storage`, of which only its elements are written."""
        view = replace(placement, sizes=placement.stored_sizes)
        order = sorted(range(values.dim()), key=lambda d: -view.strides[d])  # It is faster.
        target = viewed(storage, self.dtype, view)
        target.permute(order).copy_(stored(values, placement).permute(order))
        return viewed(storage, self.dtype, placement)

    def is_intact(self) -> bool:
        """Whether every byte is as it was laid."""
        is_intact = bool(torch.equal(self._memory, self._before))
        self._holds = self._laid if is_intact else None
        return is_intact

    def stray_write(self, *views: Placement) -> str | None:
        """Where the kernel first wrote to memory that none of `views` reaches."""
        differs = self._memory.view(torch.uint8) != self._before.view(torch.uint8)
        written = differs.view(-1, self.itemsize).any(1)
        start = self._lead // self.itemsize
        for view in views:
            written.as_strided(view.stored_sizes, view.strides, start + view.offset).fill_(False)
        if not written.any():
            return None
        first, view = int(written.byte().argmax()) - start, views[0]
        count, index = counted(int(written.sum()), "element"), first - view.offset
        where = "before it" if index < 0 else "in a gap" if first < view.end else "after it"
        return f"{count}, the first {where}, at data pointer {index:+}"

    def holds(self, tensor: Any) -> bool:
        return bool(
            tensor.untyped_storage().data_ptr() == self._storage_in(self._memory).data_ptr()
        )

    def scrambled(self) -> Any:
        """Other values of the same shape."""
        pattern = fillers.decoys(self.values, self._serial) if self.is_inexact else self._poison
        values = self.values.new_empty(self.values.numel())
        fillers.fill(values, pattern)
        return values.view(self.plain.sizes)

    def repeated(self, placement: Placement) -> Any:
        """Its values as `placement` can hold them: one slice repeats along each stride of 0."""
        return stored(self.values, placement).expand(placement.sizes)

    def images(self) -> tuple[Any, Any]:
        """Copies of the memory from before and after the last run, for `read`."""
        return self._before.clone(), self._memory.clone()

    def read(self, memory: Any, placement: Placement) -> Any:
        return viewed(self._storage_in(memory), self.dtype, placement)

    def fits(self, memory: Any, placement: Placement) -> bool:
        return bool(placement.end * self.itemsize <= self._storage_in(memory).nbytes())

    def _storage_in(self, memory: Any) -> Any:
        storage = memory.untyped_storage()
        return storage[self._lead :] if self._lead else storage

    def _filler(self, with_decoys: bool) -> Any:
        return fillers.decoys(self.values, self._serial) if with_decoys else self._poison

    def _lay(self, placement: Placement, values: Any, with_decoys: bool) -> None:
        if self._memory is None:
            words = _words_in(self._lead + self._room * self.itemsize + GUARD)
            self._memory, self._before = self._storages.pair(words)
        stale = slice(self._stale_words(placement, with_decoys))
        elements, start = self._memory[stale].view(self.dtype), self._lead // self.itemsize
        # The pattern starts afresh at both places where a kernel may think that the data does.
        pattern = self._filler(with_decoys)
        for part in elements.tensor_split([start, start + placement.offset]):
            fillers.fill(part, pattern)
        self.place_in(self._storage_in(self._memory), placement, values)
        self._before[stale].copy_(self._memory[stale])

    def _stale_words(self, placement: Placement, with_decoys: bool) -> int | None:
        """Past both the old elements and the new, an intact filler can stay. None if none can."""
        held = self._holds
        if not held or held[0].offset != placement.offset or held[2] != with_decoys:
            return None
        return _words_in(self._lead + max(held[0].end, placement.end) * self.itemsize)

    def _as_given(self) -> Placement:
        """The example's layout, with a small offset of the same alignment in place of its own."""
        given = placement_of(self.example)
        if not given.offset:
            return given
        aligned = ALIGNMENT // self.itemsize
        return replace(given, offset=aligned + given.offset % aligned)

    def rebuild(self, placement: Placement) -> str:
        """An expression that copies the example into `placement`, with its poison around it."""
        name, sizes = self.expression, placement.stored_sizes
        offset = f", {placement.offset}" if placement.offset else ""
        if placement.fence == HUGE_STRIDES:  # Linux may refuse torch's allocator so many bytes.
            memory = pages.mapping_expression(placement.end * self.itemsize)
            text = f"torch.frombuffer({memory}, dtype={self.dtype})"
        elif is_vast(placement, self.itemsize):
            text = f"{name}.new_empty({placement.end})"
        else:
            values = resolved(self.example)
            text = fillers.poison_expression(name, values, placement.room, placement.offset)
        text += f".as_strided({sizes}, {placement.strides}{offset})"
        if placement.conjugate:
            text += ".conj()"
        if placement.negative:
            text = f"torch._neg_view({text})"
        if sizes == placement.sizes:
            return f"{text}.copy_({name})"
        index = ", ".join(":1" if size == 1 else ":" for size in sizes)
        return f"{text}.copy_({name}[{index}]).expand({placement.sizes})"


def _words_in(nbytes: int) -> int:
    """Memory is compared as words. An even number of them can be viewed as any dtype."""
    return -(-nbytes // 16) * 2
