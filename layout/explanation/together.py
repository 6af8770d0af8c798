"""The findings about what tensors share, and about the storages that they keep alive."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import cast

from layout.explanation.report import Finding
from layout.explanation.subject import Subject
from layout.rules import overlap, pinning
from layout.wording import in_bytes, joined

MOST_PAIRS = 200
"""How many pairs of tensors are compared. Pairs that lie far apart do not count."""

_MOST_NAMES = 6


def findings(subjects: Sequence[Subject]) -> Iterator[Finding]:
    by_storage = defaultdict(list)
    for subject in subjects:
        if subject.storage:
            by_storage[subject.storage.address].append(subject)
    for group in by_storage.values():
        yield from _of_storage(group)
    if len(subjects) > 1:
        yield from _of_elements(subjects)


def _of_storage(group: list[Subject]) -> Iterator[Finding]:
    first, positions = group[0], tuple(subject.position for subject in group)
    held = first.storage.nbytes if first.storage else 0
    if len(group) > 1:
        if len({subject.snapshot.address for subject in group}) == 1:
            text = f"{_names(group)} are the same TensorImpl"
        else:
            text = f"{_names(group)} have one StorageImpl, of {in_bytes(held)}"
        yield Finding("shares storage", text, positions)
    if first.data_ptr and isinstance(held, int) and not any(each.why_unknown for each in group):
        used = sum({each.snapshot.address: _used_bytes(each) for each in group}.values())
        if pinning.pins(used, held):
            who = f"{_names(group)} use" if len(group) > 1 else f"{first.name or 'it'} uses"
            text = (
                f"{who} {in_bytes(used)} of a storage of {held:,}, which stays alive; use clone()"
            )
            yield Finding("pins storage", text, positions)


def _used_bytes(subject: Subject) -> int:
    low, high = overlap.extent(subject.view)
    numel = cast(int, subject.snapshot.numel)
    return numel and min(numel, high - low + 1) * subject.snapshot.itemsize


def _of_elements(subjects: Sequence[Subject]) -> Iterator[Finding]:
    known = []
    for subject in subjects:
        if why := subject.why_unknown or (subject.is_wrapper and "a subclass holds its elements"):
            text = subject.about(f"{why}, so the elements that it shares are not known")
            yield Finding("undecided", text, (subject.position,))
        elif subject.snapshot.numel:
            known.append(subject)
    pairs = _neighbours(known)
    for first, second in sorted(islice(pairs, MOST_PAIRS), key=_positions):
        yield from _of_pair(first, second)
    if next(pairs, None):
        text = f"more than {MOST_PAIRS} pairs may share elements, and the rest were not compared"
        yield Finding("undecided", text, tuple(subject.position for subject in known))


def _neighbours(subjects: list[Subject]) -> Iterator[tuple[Subject, Subject]]:
    """The pairs whose stretches of memory cross, found by a sweep from the lowest address."""
    spaces = defaultdict(list)
    for subject in subjects:
        assert subject.storage is not None
        # Without data, as on the meta device, each storage is a world of its own.
        spaces[subject.storage.device if subject.data_ptr else subject.storage.address].append(
            (*subject.placed.extent(), subject.position, subject)
        )
    for stretches in spaces.values():
        open_: list[tuple[int, Subject]] = []
        for start, end, _, subject in sorted(stretches):
            open_ = [each for each in open_ if each[0] > start]
            for _, other in open_:
                if not _are_separate_allocations(other, subject):
                    yield (
                        (other, subject) if other.position < subject.position else (subject, other)
                    )
            open_.append((end, subject))


def _are_separate_allocations(first: Subject, second: Subject) -> bool:
    """A resizable storage owns a whole allocation. A simulated GPU's have only token addresses."""
    resizable = all(each.storage and each.storage.resizable for each in (first, second))
    return resizable and first.data_ptr != second.data_ptr


def _of_pair(first: Subject, second: Subject) -> Iterator[Finding]:
    positions = _positions((first, second))
    try:
        pair = overlap.between(first.placed, second.placed)
    except overlap.TooHard:
        text = f"finding out whether {first.name} and {second.name} meet would take too long"
        yield Finding("undecided", text, positions)
        return
    if pair:
        gap = (first.placed.address - second.placed.address) % first.placed.width
        is_exact = first.placed.width == second.placed.width and not gap
        relation = "are the same memory" if is_exact else "have bytes in common"
        text = f"{first.at(pair[0])} and {second.at(pair[1])} {relation}"
        if first.storage and second.storage and first.storage.address != second.storage.address:
            text += ", through two storages"
        yield Finding("shares elements", text, positions, pair)


def _positions(pair: tuple[Subject, Subject]) -> tuple[int, int]:
    return pair[0].position, pair[1].position


def _names(group: list[Subject]) -> str:
    names = [subject.name for subject in group]
    if len(names) > _MOST_NAMES:
        names[_MOST_NAMES - 1 :] = [f"{len(names) - _MOST_NAMES + 1:,} more"]
    return joined(names)
