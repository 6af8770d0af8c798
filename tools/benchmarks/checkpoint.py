"""`explain` of a checkpoint with many tensors."""

import torch

import layout


def run(count: int) -> None:
    """Half have storages of their own, and half are every other piece of one flat buffer."""
    pieces = torch.empty(count, 4, 4).unbind()[::2]
    own = [torch.empty(4, 4).t() for _ in pieces]
    report = layout.explain({"pieces": pieces, "own": own, "tied": own[0]})
    if "undecided" in str(report):
        raise RuntimeError(f"explain left something undecided:\n{report}")
