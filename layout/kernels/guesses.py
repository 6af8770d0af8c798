"""The usual wrong ideas that a kernel has of where a tensor's elements lie."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from layout.kernels.layouts import Placement
from layout.kernels.outcomes import name_of
from layout.kernels.slots import Slot


@dataclass(frozen=True)
class Guess:
    text: str  # It follows "the kernel seems to read".
    placements: Mapping[Slot, Placement]  # Where the kernel would look.


def guesses(moved: Mapping[Slot, Placement], slots: Sequence[Slot]) -> Iterator[Guess]:
    """For a run that took `slots`, of which some were `moved`. The plainest come first."""
    ideas = {slot: _ideas(moved[slot], slot.itemsize) for slot in slots if slot in moved}
    for slot, own in ideas.items():
        subject = "it" if len(moved) == 1 else name_of(slot)
        for text, placement in own:
            yield Guess(f"{subject} {text}", {slot: placement})
    shared: dict[str, dict[Slot, Placement]] = {}
    for slot, own in ideas.items():
        for text, placement in own:
            shared.setdefault(text, {})[slot] = placement
    yield from (Guess(f"each {text}", each) for text, each in shared.items() if len(each) > 1)
    for slot, placement in moved.items():
        others = [each for each in slots if each not in moved and each.plain == slot.plain]
        for group in [[each] for each in others] + [others] * (len(others) > 1):
            text = f"{' and '.join(map(name_of, group))} with the strides of {name_of(slot)}"
            yield Guess(text, {s: replace(s.home, strides=placement.strides) for s in group})


def _ideas(true: Placement, itemsize: int) -> list[tuple[str, Placement]]:
    sizes, strides = true.sizes, true.strides
    packed = Placement.contiguous(sizes).strides
    ideas = [
        ("without its conjugate bit (see `resolve_conj`)", replace(true, conjugate=False)),
        ("without its negative bit (see `resolve_neg`)", replace(true, negative=False)),
        ("as if it were contiguous", replace(true, strides=packed)),
        ("without its storage offset", replace(true, offset=0)),
        ("as if it were contiguous and had no offset", replace(true, strides=packed, offset=0)),
    ]
    for nbytes in (16, 32, 64):
        offset = true.offset - true.offset % max(nbytes // itemsize, 1)
        ideas.append(("from an address that is rounded down", replace(true, offset=offset)))
    others = {"as if each stride of 0 were 1": tuple(step or 1 for step in strides)}
    if len(sizes) >= 2:
        rows = [step // sizes[-1] * strides[-2] for step in packed[:-1]]
        others |= {
            "as if its last stride were 1": (*strides[:-1], 1),
            "using only its last stride": tuple(step * strides[-1] for step in packed),
            "using only its last two strides": (*rows, strides[-1]),
            "using only the stride between its rows": (*rows, 1),
        }
    ideas += [(text, replace(true, strides=each)) for text, each in others.items()]
    return [(text, placement) for text, placement in ideas if placement != true]
