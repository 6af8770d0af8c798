"""Measure the memory that many tensors cover, and find where they meet, without trying each pair.

Addresses and lengths are in bits, as some dtypes have several elements to a byte.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from layout.rules.overlap import Placed, TooHard

if TYPE_CHECKING:  # numpy is imported where it is needed, so that `show` starts quickly.
    import numpy as np
    from numpy.typing import NDArray

MOST_RUNS = 1 << 23
"""How many unbroken runs of memory are listed for one group of tensors."""


class Footprint(NamedTuple):
    """The memory that a tensor covers. Its transposes and reshaped views have the same one."""

    start: int
    run: int
    """The length of each unbroken run."""
    repeats: tuple[tuple[int, int], ...]
    """How the run repeats, as a stride and a count for each level, the innermost first."""

    @property
    def end(self) -> int:
        return self.start + self.run + sum(stride * (count - 1) for stride, count in self.repeats)


class Cover(NamedTuple):
    """The memory that a group of tensors covers, and where its tensors meet."""

    bits: int
    """How many bits belong to at least one tensor."""
    meetings: dict[tuple[int, int], int]
    """For pairs of tensors, a bit that both hold. Each that meets another is in some pair."""


Group = Mapping[int, Footprint]
"""Footprints, by a number for their tensors."""


def footprint(placed: Placed) -> Footprint:
    """Find the footprint of a tensor that has elements."""
    sizes, strides, _ = placed.view
    steps = (abs(stride) * placed.width for stride in strides)
    run, repeats = placed.width, list[tuple[int, int]]()
    for step, size in sorted(zip(steps, sizes, strict=True)):
        if size == 1:
            continue
        if not repeats and step <= run:
            run += step * (size - 1)
        elif repeats and step == math.prod(repeats[-1]):
            repeats[-1] = repeats[-1][0], repeats[-1][1] * size
        else:
            repeats.append((step, size))
    return Footprint(placed.extent()[0], run, tuple(repeats))


def clusters(group: Group) -> Iterator[Group]:
    """Split a group into clusters, so that no two clusters' ranges of addresses overlap."""
    cluster: dict[int, Footprint] = {}
    end = 0
    for number, each in sorted(group.items(), key=lambda item: item[1].start):
        if cluster and each.start >= end:
            yield cluster
            cluster = {}
        end = max(end, each.end) if cluster else each.end
        cluster[number] = each
    if cluster:
        yield cluster


def cover(group: Group) -> Cover:
    """Measure what a group covers. Raises TooHard if that means listing over MOST_RUNS runs."""
    return _total(map(_cover_cluster, clusters(group)))


def _total(parts: Iterator[Cover]) -> Cover:
    covers = list(parts)
    meetings = {pair: bit for each in covers for pair, bit in each.meetings.items()}
    return Cover(sum(each.bits for each in covers), meetings)


def _cover_cluster(cluster: Group) -> Cover:
    """Measure one cluster, by a short cut where its shape allows, and otherwise run by run."""
    start, end = _bounds(cluster)
    for whole, each in cluster.items():
        if each == Footprint(start, end - start, ()):  # One unbroken run holds all the others.
            parts = (number for number in cluster if number != whole)
            return Cover(end - start, {(whole, part): cluster[part].start for part in parts})
    # Columns of one matrix repeat with one stride, so their first rows tell what meets what.
    strides = {each.repeats[-1][0] if each.repeats else 0 for each in cluster.values()}
    rows = {number: each._replace(repeats=each.repeats[:-1]) for number, each in cluster.items()}
    if len(strides) == 1 and _bounds(rows)[1] - start <= min(strides):
        columns = list(clusters(rows))
        if len(columns) > 1:
            return _total(_cover_cluster({n: cluster[n] for n in column}) for column in columns)
        row_counts = {each.repeats[-1][1] for each in cluster.values()}
        if len(row_counts) == 1:
            bits, meetings = _cover_cluster(rows)
            return Cover(bits * row_counts.pop(), meetings)
    return _cover_runs(cluster)


def _bounds(group: Group) -> tuple[int, int]:
    return min(each.start for each in group.values()), max(each.end for each in group.values())


def _cover_runs(cluster: Group) -> Cover:
    """Measure a cluster by sorting all its runs. Two meet if one starts before the other ends."""
    import numpy as np

    origin, end = _bounds(cluster)
    total = sum(math.prod(count for _, count in each.repeats) for each in cluster.values())
    if total > MOST_RUNS or end - origin >= 2**62:
        raise TooHard
    own = [_runs(each, origin) for each in cluster.values()]
    starts, ends = (np.concatenate(column) for column in zip(*own, strict=True))
    owners = np.repeat(list(cluster), [len(first) for first, _ in own])
    order = np.argsort(starts, kind="stable")
    starts, ends, owners = starts[order], ends[order], owners[order]
    reach = np.maximum.accumulate(ends)  # The furthest end so far.
    bits = int(reach[-1] - np.maximum(starts[1:] - reach[:-1], 0).sum())
    # Each run that starts inside an earlier one, and the earlier run that reaches furthest.
    late = np.flatnonzero(starts[1:] < reach[:-1]) + 1
    furthest = np.searchsorted(reach, reach[late - 1])
    # Number each pair of tensors, so as to keep only the pair's first meeting.
    _, first = np.unique(owners[furthest] * (max(cluster) + 1) + owners[late], return_index=True)
    pairs = zip(owners[furthest[first]].tolist(), owners[late[first]].tolist(), strict=True)
    return Cover(
        bits, dict(zip(pairs, (origin + int(at) for at in starts[late[first]]), strict=True))
    )


def _runs(each: Footprint, origin: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Where a footprint's runs start and end. Those that overlap each other are joined."""
    import numpy as np

    starts = np.array([each.start - origin], np.int64)
    for stride, count in each.repeats:
        starts = np.add.outer(np.arange(count, dtype=np.int64) * stride, starts).ravel()
    starts.sort(kind="stable")
    is_apart = np.diff(starts) > each.run
    return starts[np.append(True, is_apart)], starts[np.append(is_apart, True)] + each.run
