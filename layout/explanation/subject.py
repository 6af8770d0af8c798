"""Work out where a tensor's elements are, and how the report names and sums up that tensor."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from layout.decode.snapshot import Number, Symbolic, TensorSnapshot
from layout.decode.tensor_summary import tensor_summary
from layout.rules import contiguity
from layout.rules.geometry import Geometry
from layout.rules.overlap import Index, Placed
from layout.wording import in_bytes, listed


class Subject:
    """One of the tensors being explained: its snapshot, its name and its place among them."""

    def __init__(self, position: int, name: str, snapshot: TensorSnapshot) -> None:
        self.position, self.name, self.snapshot = position, name, snapshot
        self.storage = snapshot.storage

    @cached_property
    def why_unknown(self) -> str | None:
        """Why the fields do not say where each element is. None if they do."""
        tensor = self.snapshot
        if tensor.storage is None:
            return "it has no storage of its own"
        if tensor.flags["has_symbolic_sizes_strides_"]:
            return self._why_no_hints()
        if tensor.flags["sizes_strides_policy_"]:
            return "a subclass answers for its strides"
        sizes: Any = tensor.sizes
        if not tensor.itemsize or contiguity.checked_product(sizes) != tensor.numel:
            return "its fields disagree with each other"
        return None

    def _why_no_hints(self) -> str | None:
        tensor = self.snapshot
        if tensor.flags["custom_sizes_strides_"] or tensor.flags["python_custom_sizes_strides_"]:
            return "a subclass answers for its strides"
        if not tensor.itemsize or len(tensor.sizes) != len(tensor.strides):
            return "its fields disagree with each other"
        for number in (*tensor.sizes, *tensor.strides, tensor.storage_offset):
            if isinstance(_at_hint(number), Symbolic):
                which = "one" if number == Symbolic() else number
                return f"its shape is symbolic, and no hint is known for {which}"
        return None

    @property
    def is_at_hints(self) -> bool:
        """Whether its shape is symbolic, so that `view` is only that of the run being traced."""
        return bool(self.snapshot.flags["has_symbolic_sizes_strides_"] and not self.why_unknown)

    @cached_property
    def view(self) -> Geometry:
        """Its shape in plain numbers. This, `numel` and `placed` need `why_unknown` to be None."""
        tensor = self.snapshot
        sizes, strides = (tuple(map(_at_hint, each)) for each in (tensor.sizes, tensor.strides))
        fields: Any = sizes, strides, _at_hint(tensor.storage_offset)
        return Geometry(*fields)

    @property
    def numel(self) -> int:
        return math.prod(self.view.sizes)

    @property
    def nbytes(self) -> Number:
        """The size of its storage."""
        return _at_hint(self.storage.nbytes) if self.storage else 0

    @cached_property
    def placed(self) -> Placed:
        dtype = self.snapshot.release.dtypes.named(self.snapshot.dtype)
        return Placed(self.view, 8 * self.data_ptr, 8 * dtype.itemsize // dtype.per_byte)

    @property
    def data_ptr(self) -> int:
        return self.storage.data_ptr if self.storage else 0

    @property
    def is_wrapper(self) -> bool:
        """Whether its elements are in other tensors, which only its subclass knows about."""
        keys, device = self.snapshot.dispatch_keys, self.snapshot.device
        wraps = "Python" in keys or "Functionalize" in keys
        return wraps and not self.data_ptr and device != "meta" and self.snapshot.numel != 0

    def at(self, index: Index) -> str:
        """Name one element, such as `x[0, 2]`."""
        return f"{self.name}[{listed(index)[1:-1].removesuffix(',') or '()'}]"

    def summary(self, names: Mapping[int, str]) -> str:
        """Describe it in a line. `names` are those of the tensors under discussion, by address."""
        tensor, storage = self.snapshot, self.storage
        if storage is None:
            shape = tensor_summary(tensor, without=("dtype", "strides"))
            facts = [shape, f"no storage of its own ({tensor.type})"]
        else:
            facts = [tensor_summary(tensor, without=("dtype",)), f"over {in_bytes(storage.nbytes)}"]
        facts += self._autograd_facts(names)
        kind = f"{tensor.dtype or 'no dtype'} on {tensor.device or 'no device'}"
        if tensor.device == "meta" and tensor.flags["device_policy_"]:  # It claims another device.
            kind = f"fake {tensor.dtype}"
        text = f"{kind}, {', '.join(facts)}"
        if self.is_at_hints:
            sizes, strides, offset = self.view
            text += f"; at the hints, sizes {listed(sizes)}, strides {listed(strides)}"
            text += f", offset {offset}" if offset else ""
        return self.about(text)

    def _autograd_facts(self, names: Mapping[int, str]) -> Iterator[str]:
        """Tell what autograd knows, without the addresses, which differ from run to run."""
        if record := self.snapshot.autograd:
            if record.base:
                yield f"a view of {names.get(record.base, 'another tensor')}"
            if record.requires_grad:
                yield "requires_grad"
            if record.grad_fn:
                yield f"grad_fn {record.grad_fn}"
            if record.grad:
                yield f"its gradient is {names.get(record.grad, 'computed')}"

    def about(self, text: str) -> str:
        """Put `text` under this subject's name if it has one."""
        return f"{self.name}: {text}" if self.name else text


def _at_hint(number: Number) -> Number:
    if isinstance(number, Symbolic) and isinstance(number.hint, int):
        return number.hint
    return number
