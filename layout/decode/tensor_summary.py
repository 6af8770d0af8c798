"""A tensor in one line. Every view that sums one up starts from this."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, Protocol

from layout.wording import listed

Part = Literal["dtype", "device", "strides"]
"""What a summary can leave out."""


class Described(Protocol):
    """A snapshot, a row of a scan, or a tensor in a replay."""

    @property
    def dtype(self) -> str | None: ...
    @property
    def device(self) -> str | None: ...
    @property
    def sizes(self) -> Sequence[object]: ...
    @property
    def strides(self) -> Sequence[object]: ...
    @property
    def storage_offset(self) -> object: ...


def tensor_summary(
    tensor: Described,
    *,
    without: tuple[Part, ...] = (),
    most_dims: int = 16,
) -> str:
    """Sum a tensor up, as in `float32 on cpu, sizes (2, 3), strides (3, 1), offset 6`.

    Leaving out the dtype leaves out the device, and leaving out the strides leaves out the offset.
    """
    facts = []
    if "dtype" not in without:
        where = "" if "device" in without else f" on {tensor.device or 'no device'}"
        facts.append(f"{tensor.dtype or 'no dtype'}{where}")
    facts.append(f"sizes {listed(tensor.sizes, most_dims)}")
    if "strides" not in without:
        if tensor.strides:
            facts.append(f"strides {listed(tensor.strides, most_dims)}")
        if tensor.storage_offset != 0:
            facts.append(f"offset {tensor.storage_offset}")
    return ", ".join(facts)
