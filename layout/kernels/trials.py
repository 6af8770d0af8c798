"""Which trials to run: each tensor in each layout, and then all of them at once."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from layout.kernels import layouts
from layout.kernels.findings import Trial, Verdict
from layout.kernels.layouts import AS_GIVEN, FENCED, HUGE_STRIDES, LAYOUTS, Placement, Skipped
from layout.kernels.outcomes import Outcome
from layout.kernels.slots import Slot

_FEW = 4  # Of a module's tensors. With more, a run for each would take quadratic time.

Moves = Mapping[Slot, Placement]


class Trials:
    """The caller tells it how each trial ended, and it leaves out what would repeat a finding.

    `members` are the slots of modules' own tensors, and `plain` is the outcome of the plain run.
    """

    def __init__(
        self,
        slots: Sequence[Slot],
        members: Collection[Slot],
        plain: Outcome,
        skipped: Skipped,
        is_isolated: bool,
    ) -> None:
        self._plain, self._skipped, self._members = plain, skipped, members
        self._failed: set[tuple[Slot | None, str]] = set()  # None stands for several at once.
        self._refused: set[tuple[Slot | None, str]] = set()
        self._unclean = 0  # Trials so far.
        self._many = [slot for slot in slots if slot in members and len(members) > _FEW]
        self._few = [slot for slot in slots if slot not in self._many]
        self._options = {
            slot: slot.placements | (slot.fenced_placements() if is_isolated else {})
            for slot in slots
        }

    def __iter__(self) -> Iterator[Trial]:
        ordinary = [layout for layout in LAYOUTS if layout not in FENCED]
        yield from self._each_alone(ordinary)
        for layout in ordinary:
            yield from self._screened(layout, self._many)
        for layout in ordinary:
            yield from self._all_at_once(layout)
        for layout in (layouts.PAGE_END, layouts.PAGE_START):
            yield from self._screened(layout, list(self._options))
        yield from self._each_alone([HUGE_STRIDES])
        yield from self._screened(HUGE_STRIDES, self._many)

    def record(self, trial: Trial, verdict: Verdict) -> None:
        self._unclean += not verdict.is_clean
        if verdict.has_failed and not trial.is_screening:
            self._failed.add((trial.slot, trial.layout))
        if verdict.refusals and not trial.is_screening:
            self._refused.add((trial.slot, trial.layout))

    def was_refused(self, trial: Trial) -> bool:
        """Whether this trial, or one of its tensors alone, has been refused in this layout."""
        return any(
            (each, trial.layout) in self._refused for each in [trial.slot, *trial.placements]
        )

    def can_be_flush(self, slot: Slot) -> bool:
        """Whether the kernel has taken this tensor misaligned, and at the end of its memory."""
        needed = (layouts.PAGE_END, layouts.MISALIGNED, layouts.OFFSET)
        is_fenced = layouts.PAGE_END in self._options[slot].values()
        return is_fenced and not any(self._is_ruled_out(slot, each) for each in needed)

    def _each_alone(self, names: Collection[str]) -> Iterator[Trial]:
        for slot in self._few:
            for placement, layout in self._options[slot].items():
                if layout in names and self._is_due(slot, placement):
                    yield Trial(layout, {slot: placement})

    def _screened(self, layout: str, slots: Sequence[Slot]) -> Iterator[Trial]:
        """All of `slots` in one run and, only if that goes wrong, each by itself."""
        for moves in self._together(layout, slots):
            before = self._unclean
            trial = Trial(layout, moves)
            if len(moves) > 1:
                yield replace(trial, is_screening=True)
                if self._unclean == before:
                    continue
                before = self._unclean
            yield from (Trial(layout, {slot: placement}) for slot, placement in moves.items())
            if len(moves) > 1 and self._unclean == before and (None, layout) not in self._failed:
                yield trial

    def _all_at_once(self, layout: str) -> Iterator[Trial]:
        """A kernel that wants equal strides refuses one tensor alone, and takes them all."""
        for moves in self._together(layout, list(self._options)):
            accepted = {s: each for s, each in moves.items() if (s, layout) not in self._refused}
            for each in [moves] if accepted == moves else [moves, accepted]:
                is_new = len(each) > 1 and any(slot in self._few for slot in each)
                if is_new and (None, layout) not in self._failed:
                    yield Trial(layout, each)

    def _together(self, layout: str, slots: Sequence[Slot]) -> Iterator[Moves]:
        """A layout may have several placements for a tensor: the first of each, and so on."""
        chosen = {
            slot: [
                placement
                for placement, name in self._options[slot].items()
                if (placement == slot.given if layout == AS_GIVEN else name == layout)
                and placement != slot.home
            ]
            for slot in slots
        }
        for index in range(max(map(len, chosen.values()), default=0)):
            moves = {slot: each[index] for slot, each in chosen.items() if index < len(each)}
            yield {slot: each for slot, each in moves.items() if self._is_due(slot, each)}

    def _is_due(self, slot: Slot, placement: Placement) -> bool:
        layout, plain = self._options[slot][placement], self._plain
        if placement == slot.home or (slot, layout) in self._failed:
            return False
        if (slot.argument, layout) in self._skipped:
            return False
        if slot in plain.written and placement.overlaps:
            return False
        if slot in plain.mutated and (placement.conjugate or placement.negative):
            return False  # Torch itself crashes on that, however right the operator is.
        if slot in self._members and placement.negative:
            return False  # Torch never gives a module's own tensors this bit.
        if placement.fence and (slot in plain.strays or _has_grown(slot, plain)):
            return False
        return not any(self._is_ruled_out(slot, each) for each in _needs(slot, placement, layout))

    def _is_ruled_out(self, slot: Slot, layout: str) -> bool:
        is_skipped = (slot.argument, layout) in self._skipped
        has_failed = (slot, layout) in self._failed or (None, layout) in self._failed
        return is_skipped or has_failed or (slot, layout) in self._refused


def _has_grown(slot: Slot, plain: Outcome) -> bool:
    return bool(plain.values[slot].numel() > slot.values.numel())


def _needs(slot: Slot, placement: Placement, layout: str) -> Iterator[str]:
    """The simpler layouts that a kernel must take, for this one to tell anything new."""
    if layout == layouts.NEGATIVE or (layout == layouts.PAGE_END and placement.offset):
        yield from (layouts.MISALIGNED, layouts.OFFSET)
    if layout == HUGE_STRIDES:
        steps = [s for s, n in zip(placement.strides, placement.sizes, strict=True) if n > 1]
        yield layouts.ROW_GAPS if len(steps) > 1 else layouts.ELEMENT_GAPS
        if steps[0] != max(steps):
            yield layouts.PERMUTED
    elif placement.strides != slot.home.strides and layout in (layouts.NEGATIVE, layouts.PAGE_END):
        yield from (layouts.ELEMENT_GAPS, layouts.SLICED)
