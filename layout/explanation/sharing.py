"""Find what tensors share, and how much of their storages they leave unused."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import cast

from layout.explanation.footprints import Footprint, clusters, cover, footprint
from layout.explanation.report import Finding
from layout.explanation.subject import Subject
from layout.rules import overlap, pinning
from layout.rules.geometry import Geometry
from layout.wording import in_bytes, joined, listed, rounded_bytes

MOST_PAIRED = 20
"""The most tensors in one cluster for which every pair is compared."""

_MOST_NAMES = 6


def by_storage(subjects: Sequence[Subject]) -> Collection[list[Subject]]:
    groups = defaultdict(list)
    for subject in subjects:
        if subject.storage:
            groups[subject.storage.address].append(subject)
    return groups.values()


def shared_storages(subjects: Sequence[Subject]) -> Iterator[Finding]:
    for group in by_storage(subjects):
        if len(group) == 1:
            continue
        if len({subject.snapshot.address for subject in group}) == 1:
            text = f"{_names(group)} are the same TensorImpl"
        else:
            text = f"{_names(group)} have one StorageImpl, of {in_bytes(group[0].nbytes)}"
        yield Finding("shares storage", text, _positions(group))


def pinned_storages(subjects: Sequence[Subject]) -> Iterator[Finding]:
    for group in by_storage(subjects):
        held = group[0].nbytes
        if group[0].data_ptr and isinstance(held, int) and held >= pinning.LARGE_STORAGE:
            used = _used_bytes(group)
            if used is not None and pinning.pins(used, held):
                text = f"{_use(group)} {in_bytes(used)} of a storage of {held:,}, which stays alive"
                yield Finding("pins storage", f"{text}; use clone()", _positions(group))


def unused_bytes(subjects: Sequence[Subject]) -> Iterator[tuple[int, Finding]]:
    """Find the storages that `torch.save` would write more of than their tensors use."""
    for group in by_storage(subjects):
        held = group[0].nbytes
        if not isinstance(held, int) or any(each.why_unknown or each.is_wrapper for each in group):
            continue
        used = _used_bytes(group)
        if used is None:
            text = f"finding out how much of their storage {_names(group)} use would take too long"
            yield 0, Finding("undecided", text, _positions(group))
        elif used < held:
            text = (
                f"{_use(group)} {rounded_bytes(used)} of a storage of {rounded_bytes(held)}, "
                f"which leaves {in_bytes(held - used)} unused; use clone()"
            )
            yield held - used, Finding("unused bytes", text, _positions(group))


def _used_bytes(group: list[Subject]) -> int | None:
    """Count the bytes that are in at least one tensor. None if that cannot be told."""
    if any(subject.why_unknown for subject in group):
        return None
    footprints = {footprint(subject.placed) for subject in group if subject.numel}
    try:
        return -(-cover(dict(enumerate(footprints))).bits // 8)
    except overlap.TooHard:
        return None


def shared_elements(subjects: Sequence[Subject], *, joins_ties: bool) -> Iterator[Finding]:
    """Find the tensors that reach the same memory.

    With `joins_ties`, all the tensors over the very same bytes get one finding. Without it they get
    one for each pair, unless they are too many to compare in pairs.
    """
    spaces: dict[object, dict[int, Footprint]] = defaultdict(dict)
    storages = (subject.storage for subject in subjects if subject.storage)
    borrowed = {storage.device for storage in storages if not storage.resizable}
    for index, subject in enumerate(subjects):
        if why := subject.why_unknown or (subject.is_wrapper and "a subclass holds its elements"):
            text = subject.about(f"{why}, so the elements that it shares are not known")
            yield Finding("undecided", text, (subject.position,))
        elif subject.numel:
            spaces[_address_space(subject, borrowed)][index] = footprint(subject.placed)
    found: list[Finding] = []
    for space in spaces.values():
        for cluster in clusters(space):
            if len(cluster) == 1:
                continue
            members = {index: subjects[index] for index in sorted(cluster)}
            if joins_ties or len(cluster) > MOST_PAIRED:
                found += _of_many({index: cluster[index] for index in members}, members)
            else:
                found += _of_pairs(list(members.values()))
    yield from sorted(found, key=lambda finding: finding.tensors)


def _address_space(subject: Subject, borrowed: Collection[str | None]) -> object:
    """Give what two tensors must have in common before their addresses can be compared.

    Without data, as on the meta device, each storage is a space of its own. A resizable storage
    owns a whole allocation, and a simulated GPU's has only a token address. So allocations are kept
    apart, except on the devices where some storage has `borrowed` its memory.
    """
    assert subject.storage is not None
    device = subject.storage.device
    if not subject.data_ptr:
        return subject.storage.address
    return device if device in borrowed else (device, subject.data_ptr)


def _of_many(cluster: dict[int, Footprint], members: dict[int, Subject]) -> Iterator[Finding]:
    """Report each group of tied tensors once, then compare one tensor from each group."""
    ties = defaultdict(list)
    for index, each in cluster.items():
        ties[each].append(index)
    for each, indices in ties.items():
        if len(indices) > 1:
            yield _tie([members[index] for index in indices], each.start)
    distinct = {indices[0]: each for each, indices in ties.items()}
    if len(distinct) <= MOST_PAIRED:
        yield from _of_pairs([members[index] for index in distinct])
        return
    try:
        meetings = cover(distinct).meetings
    except overlap.TooHard:
        group = list(members.values())
        text = f"finding out whether {_names(group)} meet would take too long"
        yield Finding("undecided", text, _positions(group))
        return
    for (low, high), bit in {tuple(sorted(pair)): at for pair, at in meetings.items()}.items():
        yield from _of_pair(members[low], members[high], bit)


def _tie(group: list[Subject], start: int) -> Finding:
    first = group[0]
    text = (
        f"{_names(group)} are tied: {first.snapshot.dtype} {listed(first.snapshot.sizes)}"
        if len({(each.snapshot.dtype, each.snapshot.sizes) for each in group}) == 1
        else f"{_names(group)} are tied: they read the same bytes in different ways"
    )
    if len(by_storage(group)) > 1:
        text += ", through separate storages, which torch.save would untie"
    indices = tuple(_index_at(each.placed, start) for each in group)
    return Finding("shares elements", text, _positions(group), indices)


def _of_pairs(group: list[Subject]) -> Iterator[Finding]:
    for first, second in combinations(group, 2):
        yield from _of_pair(first, second)


def _of_pair(first: Subject, second: Subject, common_bit: int | None = None) -> Iterator[Finding]:
    positions = first.position, second.position
    owners = [each.data_ptr for each in (first, second) if each.storage and each.storage.resizable]
    if len(set(owners)) == 2:
        return  # Separate allocations never meet, whatever token addresses a simulator gave them.
    try:
        if common_bit is None:
            pair = overlap.between(first.placed, second.placed)
        else:
            pair = _index_at(first.placed, common_bit), _index_at(second.placed, common_bit)
    except overlap.TooHard:
        text = f"finding out whether {first.name} and {second.name} meet would take too long"
        yield Finding("undecided", text, positions)
        return
    if pair:
        gap = (first.placed.address - second.placed.address) % first.placed.width
        is_exact = first.placed.width == second.placed.width and not gap
        relation = "are the same memory" if is_exact else "have bytes in common"
        text = f"{first.at(pair[0])} and {second.at(pair[1])} {relation}"
        if len(by_storage((first, second))) > 1:
            text += ", through two storages"
        yield Finding("shares elements", text, positions, pair)


def _index_at(placed: overlap.Placed, bit: int) -> overlap.Index:
    """Find the index of an element that holds this bit of memory.

    Dividing by each stride in turn, the largest first, nearly always finds it. The solver does the
    rest.
    """
    sizes, strides, _ = placed.view
    rest, index = (bit - placed.extent()[0]) // placed.width, [0] * len(sizes)
    for dim in sorted(range(len(sizes)), key=lambda dim: -abs(strides[dim])):
        if stride := abs(strides[dim]):
            steps = min(rest // stride, sizes[dim] - 1)
            index[dim] = steps if strides[dim] > 0 else sizes[dim] - 1 - steps
            rest -= steps * stride
    if not rest:
        return tuple(index)
    pair = overlap.between(placed, overlap.Placed(Geometry([], [], 0), bit, 1))
    return cast(overlap.Pair, pair)[0]


def _positions(group: Sequence[Subject]) -> tuple[int, ...]:
    return tuple(subject.position for subject in group)


def _use(group: list[Subject]) -> str:
    return f"{_names(group)} use" if len(group) > 1 else f"{group[0].name or 'it'} uses"


def _names(group: list[Subject]) -> str:
    names = [subject.name for subject in group]
    if len(names) > _MOST_NAMES:
        names[_MOST_NAMES - 1 :] = [f"{len(names) - _MOST_NAMES + 1:,} more"]
    return joined(names)
