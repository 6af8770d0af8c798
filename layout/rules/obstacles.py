"""Why a tensor is not contiguous, and why it cannot be viewed as a shape, with the numbers."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import mul

from layout.rules.geometry import Geometry
from layout.wording import listed


def to_contiguity(view: Geometry) -> str | None:
    """The first dimension that breaks row-major order, from the innermost, as torch tests them."""
    needed = 1
    for d in reversed(range(len(view.sizes)) if 0 not in view.sizes else ()):
        if view.sizes[d] != 1 and view.strides[d] != needed:
            return f"dimension {d} has stride {view.strides[d]}, but row-major order needs {needed}"
        needed *= view.sizes[d]
    return None


def unmergeable(base: Geometry, sizes: Sequence[int]) -> tuple[int, int] | None:
    """The first two dimensions that a view of these sizes would have to merge, and cannot.

    Two neighbouring dimensions merge only if one step of the outer is a whole run of the inner.
    Where that is not so, the new shape has to have a boundary too.
    """
    boundaries = set(accumulate(reversed(sizes), mul))
    moving = [d for d, size in enumerate(base.sizes) if size != 1]
    inside = list(accumulate(reversed(base.sizes), mul))[::-1]
    for outer, inner in pairwise(moving):
        is_one_run = base.strides[outer] == base.sizes[inner] * base.strides[inner]
        if not is_one_run and inside[inner] not in boundaries:
            return outer, inner
    return None


def to_view(base: Geometry, sizes: Sequence[int]) -> str:
    """Why `geometry.view` found no strides."""
    advice = f"reshape would copy to get {listed(sizes)}"
    if not (pair := unmergeable(base, sizes)):
        return f"no strides fit, because a product of the sizes overflows; {advice}"
    outer, inner = pair
    return (
        f"dimensions {outer} and {inner} cannot merge: stride {base.strides[outer]} would have to "
        f"be {base.sizes[inner]} \N{MULTIPLICATION SIGN} {base.strides[inner]}; {advice}"
    )
