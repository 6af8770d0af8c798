"""Which of the words that hold a graph node's vptr are nodes that something still holds.

Nodes are found as tensors are, and no edge is followed. So a graph's depth and cycles cost nothing,
and a graph that no tensor leads to any more is found too.
"""

from __future__ import annotations

import numpy as np

from layout.abi import Release
from layout.decode.columns import Column, Gather, Records, only_where
from layout.scanning.objects import MOST_REFERENCES, is_held

_DEEPEST_GRAPH = 2**32


def are_live_nodes(release: Release, gather: Gather, addresses: Column) -> Column:
    struct = release.struct("Node")
    if "weak_this" not in struct:
        # Two small numbers after a stray vptr look like counts, so the depth has to be sane too.
        nodes = Records(struct, gather, addresses)
        counts = Records(release.struct("intrusive_ptr_target"), gather, addresses)
        return np.asarray(is_held(release, counts) & (nodes["topological_nr_"] < _DEEPEST_GRAPH))
    # A node that a std::shared_ptr holds points at itself, and at the block that has its counts.
    nodes = Records(struct, gather, addresses)
    blocks = only_where(nodes["weak_this.pointer"] == addresses, nodes["weak_this.control"])
    counts = Records(release.struct("SharedCount"), gather, blocks)
    uses = counts["_M_use_count"]
    live = (uses > 0) & (uses < MOST_REFERENCES)
    # A dead node's block may serve another by now. The right one has the node right behind the
    # counts, or else its address, perhaps after a deleter's.
    behind = blocks[live] + np.uint64(counts.struct.size)
    words = np.ascontiguousarray(gather(behind, 16)[0]).view("<u8")
    live[live] = (np.column_stack([behind, words]) == addresses[live, None]).any(axis=1)
    return np.asarray(live)
