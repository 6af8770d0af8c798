"""One tensor of the call, and the poisoned memory in which each run gets its own copy of it.

    | guard | offset | the elements, with any gaps | room to spare | guard |
            ^ the tensor's storage starts here

The room is enough for the widest layout, so that a kernel which takes the tensor for contiguous,
or steps through it with another's strides, meets only poison.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch

from layout.testing.kernels import fillers
from layout.testing.kernels.layouts import ALIGNMENT, Argument, Placement, placements
from layout.wording import counted

GUARD = 1 << 16  # Bytes.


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


class Slot:
    def __init__(self, example: Any, argument: Argument, name: str, serial: int) -> None:
        self.example, self.argument, self.name, self._serial = example, argument, name, serial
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
            can_negate=self.is_inexact,
        )
        # The example may be one column of a huge matrix, and only its own runs need room for that.
        self._room = max(each.room for each in self.placements if each != self.given)
        self._poison = fillers.poison(self.values, serial)
        self._memory: Any = None
        self._before: Any = None  # A copy of the memory, from before the kernel ran.
        self._holds: tuple[Placement, Any, bool] | None = None

    def place(self, placement: Placement, values: Any, with_decoys: bool) -> Any:
        """A new tensor that holds `values`."""
        held = self._holds
        if not held or held[0] != placement or held[1] is not values or held[2] != with_decoys:
            self._lay(placement, values, with_decoys)
        self._holds = None  # Until `is_intact` has seen that the kernel left it so.
        self._laid = placement, values, with_decoys
        return self.read(self._memory, placement)

    def is_intact(self) -> bool:
        """Whether every byte is as it was laid."""
        is_intact = bool(torch.equal(self._memory, self._before))
        self._holds = self._laid if is_intact else None
        return is_intact

    def stray_write(self, *views: Placement) -> str | None:
        """Where the kernel first wrote to memory that none of `views` reaches."""
        differs = self._memory.view(torch.uint8) != self._before.view(torch.uint8)
        written = differs.view(-1, self.itemsize).any(1)
        start = GUARD // self.itemsize
        for view in views:
            written.as_strided(view.stored_sizes, view.strides, start + view.offset).fill_(False)
        if not written.any():
            return None
        first, view = int(written.byte().argmax()) - start, views[0]
        count, index = counted(int(written.sum()), "element"), first - view.offset
        where = "before it" if index < 0 else "in a gap" if first < view.end else "after it"
        return f"{count}, the first {where}, at data pointer {index:+}"

    def holds(self, tensor: Any) -> bool:
        return bool(tensor.untyped_storage().data_ptr() == self._memory.data_ptr() + GUARD)

    def scrambled(self) -> Any:
        """Other values of the same shape."""
        pattern = fillers.decoys(self.values, self._serial) if self.is_inexact else self._poison
        values = self.values.new_empty(self.values.numel())
        fillers.fill(values, pattern)
        return values.view(self.plain.sizes)

    def repeated(self, placement: Placement) -> Any:
        """Its values as `placement` can hold them: one slice repeats along each stride of 0."""
        return _stored(self.values, placement).expand(placement.sizes)

    def images(self) -> tuple[Any, Any]:
        """Copies of the memory from before and after the last run, for `read`."""
        return self._before.clone(), self._memory.clone()

    def read(self, memory: Any, placement: Placement) -> Any:
        return viewed(memory.untyped_storage()[GUARD:], self.dtype, placement)

    def fits(self, memory: Any, placement: Placement) -> bool:
        return bool(GUARD + placement.end * self.itemsize <= memory.untyped_storage().nbytes())

    def _lay(self, placement: Placement, values: Any, with_decoys: bool) -> None:
        words = _words_in(2 * GUARD + max(self._room, placement.room) * self.itemsize)
        if self._memory is None or len(self._memory) != words:
            self._memory = torch.empty(words, dtype=torch.int64, device=values.device)
            self._before, self._holds = torch.empty_like(self._memory), None
        pattern = fillers.decoys(self.values, self._serial) if with_decoys else self._poison
        stale = slice(self._stale_words(placement, with_decoys))
        elements, start = self._memory[stale].view(self.dtype), GUARD // self.itemsize
        # The pattern starts afresh at both places where a kernel may think that the data does.
        for part in elements.tensor_split([start, start + placement.offset]):
            fillers.fill(part, pattern)
        stored = replace(placement, sizes=placement.stored_sizes)
        source = _stored(values, placement)
        order = sorted(range(values.dim()), key=lambda d: -stored.strides[d])  # It is faster.
        self.read(self._memory, stored).permute(order).copy_(source.permute(order))
        self._before[stale].copy_(self._memory[stale])

    def _stale_words(self, placement: Placement, with_decoys: bool) -> int | None:
        """Past both the old elements and the new, an intact filler can stay. None if none can."""
        held = self._holds
        if not held or held[0].offset != placement.offset or held[2] != with_decoys:
            return None
        return _words_in(GUARD + max(held[0].end, placement.end) * self.itemsize)

    def _as_given(self) -> Placement:
        """The example's layout, with a small offset of the same alignment in place of its own."""
        given = placement_of(self.example)
        if not given.offset:
            return given
        aligned = ALIGNMENT // self.itemsize
        return replace(given, offset=aligned + given.offset % aligned)

    def rebuild(self, placement: Placement) -> str:
        """An expression that copies the example into `placement`, with its poison around it."""
        name, sizes = self.name, placement.stored_sizes
        offset = f", {placement.offset}" if placement.offset else ""
        text = fillers.poison_expression(
            name, resolved(self.example), placement.room, placement.offset
        )
        text += f".as_strided({sizes}, {placement.strides}{offset})"
        text += ".conj()" * placement.conjugate
        text = f"torch._neg_view({text})" if placement.negative else text
        if sizes == placement.sizes:
            return f"{text}.copy_({name})"
        index = ", ".join(":1" if size == 1 else ":" for size in sizes)
        return f"{text}.copy_({name}[{index}]).expand({placement.sizes})"


def _words_in(nbytes: int) -> int:
    """Memory is compared as words. An even number of them can be viewed as any dtype."""
    return -(-nbytes // 16) * 2


def _stored(values: Any, placement: Placement) -> Any:
    return values[tuple(slice(size) for size in placement.stored_sizes)]
