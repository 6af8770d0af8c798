"""Which trials to run: each tensor in each layout, and then all of them at once."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from layout.testing.kernels.layouts import AS_GIVEN, LAYOUTS, Placement, Skipped
from layout.testing.kernels.slots import Slot
from layout.testing.kernels.wording import Trial


class Trials:
    """The caller tells it what fails and what is refused, and it leaves out what would repeat."""

    def __init__(self, slots: Sequence[Slot], written: Collection[Slot], skipped: Skipped) -> None:
        self._failed: set[tuple[Slot | None, str]] = set()  # None stands for several at once.
        self._refused: set[tuple[Slot | None, str]] = set()
        self._options: dict[Slot, dict[Placement, str]] = {}
        for slot in slots:
            # Autograd hands over an expanded gradient whatever the backward pass does with it.
            is_written = slot in written and not slot.is_gradient
            self._options[slot] = {
                placement: layout
                for placement, layout in slot.placements.items()
                if placement != slot.home
                and (slot.argument, layout) not in skipped
                and not (is_written and placement.overlaps)
            }

    def __iter__(self) -> Iterator[Trial]:
        for slot, options in self._options.items():
            for placement, layout in options.items():
                if (slot, layout) not in self._failed:
                    yield Trial(layout, {slot: placement})
        for layout in LAYOUTS:
            for placements in self._together(layout):
                if len(placements) > 1 and (None, layout) not in self._failed:
                    yield Trial(layout, placements)

    def fail(self, trial: Trial) -> None:
        self._failed.add((trial.slot, trial.layout))

    def refuse(self, trial: Trial) -> bool:
        """Whether this is news. It is not if one of its tensors was refused in this layout."""
        known = [(slot, trial.layout) in self._refused for slot in [trial.slot, *trial.placements]]
        self._refused.add((trial.slot, trial.layout))
        return not any(known)

    def _together(self, layout: str) -> Iterator[dict[Slot, Placement]]:
        """The tensors that did not fail alone. A layout may have several placements for each."""
        chosen = {
            slot: [
                placement
                for placement, name in options.items()
                if (placement == slot.given if layout == AS_GIVEN else name == layout)
                and (slot, name) not in self._failed
            ]
            for slot, options in self._options.items()
        }
        for index in range(max(map(len, chosen.values()), default=0)):
            moved = {slot: each[index] for slot, each in chosen.items() if index < len(each)}
            yield moved  # A kernel that wants equal strides refuses one alone, and takes them all.
            accepted = {s: each for s, each in moved.items() if (s, layout) not in self._refused}
            if accepted != moved:
                yield accepted
