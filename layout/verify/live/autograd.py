"""Tensors in each state that autograd can leave them in, and what torch says of that state."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from layout.abi import classes
from layout.decode import autograd
from layout.decode.objects import decode_tensor
from layout.decode.snapshot import Autograd
from layout.decode.source import Source
from layout.decode.walker import get
from layout.sources.probes import Fact

_NOTHING = Autograd(requires_grad=False, is_leaf=True, grad_fn=None, grad=None, base=None)


def facts(torch: Any, source: Source) -> Iterator[Fact]:
    """Compare what is decoded of autograd's records with what torch's API says.

    Each snapshot is taken before torch is asked, since asking can rebuild a view's grad_fn.
    """
    if not autograd.is_decoded(source.release):
        return
    for tensor in _tensors(torch):
        snapshot = decode_tensor(source, tensor._cdata)
        yield Fact(autograd.META, "broken invariants", "; ".join(snapshot.problems), "")
        yield from _of_record(tensor, snapshot.autograd or _NOTHING, is_stale=bool(snapshot.notes))
        for meta in snapshot.regions:
            if meta.kind in (autograd.META, autograd.VIEW_META):
                yield Fact(autograd.META, "output_nr_", get(meta, "output_nr_"), tensor.output_nr)
                node = autograd.grad_fn_field(source.release).read(meta.data)
                if node and not snapshot.notes:
                    yield from _of_node(source, node, tensor.grad_fn)


def _tensors(torch: Any) -> list[Any]:
    def leaf() -> Any:
        return torch.ones(2, 3, requires_grad=True)

    trained, plain = leaf(), torch.ones(2, 3)
    retaining = trained * 2
    retaining.retain_grad()
    retaining.sum().backward()
    with torch.no_grad():
        untracked_view = trained[0]
    changed = leaf().exp()
    stale_view, written_view = changed[0], changed.t()
    written_view.mul_(2)
    early_view = plain[1]
    plain.add_(leaf())
    return [
        *(leaf(), leaf().requires_grad_(False), leaf().detach(), torch.ones(2, 3)[1:]),
        *(trained, trained.grad, retaining, trained.t()[1], untracked_view, leaf().unbind()[1]),
        *(changed, stale_view, written_view, early_view, leaf().var(), leaf().max(1).values),
    ]


def _of_record(tensor: Any, found: Autograd, is_stale: bool) -> Iterator[Fact]:
    def address(other: Any) -> int | None:
        return None if other is None else int(other._cdata)

    yield Fact(autograd.META, "requires_grad_", found.requires_grad, tensor.requires_grad)
    yield Fact(autograd.META, "is_leaf", found.is_leaf, tensor.is_leaf)
    yield Fact(autograd.META, "grad_", found.grad, address(tensor.grad))
    yield Fact(autograd.VIEW_META, "base_", found.base, address(tensor._base))
    name = tensor.grad_fn and type(tensor.grad_fn).__name__
    if is_stale:  # This is the node that torch makes in place of a stale one.
        yield Fact(autograd.VIEW_META, "attr_version_", "AsStridedBackward0", name)
    else:
        yield Fact(autograd.META, "grad_fn_", found.grad_fn, name)


def _of_node(source: Source, address: int, node: Any) -> Iterator[Fact]:
    struct = source.release.struct("Node")
    data = source.read(address, struct.size)
    yield Fact("Node", "vptr", source.is_a(struct["vptr"].read(data), classes.GRAPH_NODE), True)
    if hasattr(node, "_sequence_nr"):
        yield Fact("Node", "sequence_nr_", struct["sequence_nr_"].read(data), node._sequence_nr())
    first, end = (field.read(data) for field in struct["next_edges_"].fields[:2])
    edges = (end - first) / source.release.struct("Edge").size
    yield Fact("Node", "next_edges_", edges, len(node.next_functions))
