"""Why a run went wrong. A cause is given only when an experiment has borne it out.

A guess at where the kernel looked holds if the plain kernel, given the values that lie there,
returns what the failing run returned.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from layout.kernels.baseline import Baseline
from layout.kernels.guesses import Guess, guesses
from layout.kernels.layouts import Placement
from layout.kernels.outcomes import Key, Setup, name_of
from layout.kernels.slots import Slot, is_movable, placement_of, resolved, viewed
from layout.kernels.tolerance import magnitudes

UNSTEADY = "runs of the same call differ from each other"
UNWRITTEN = "the kernel returns or uses memory that it never wrote"


@dataclass(frozen=True)
class Cause:
    text: str
    reason: str  # Equal for two failures that one mistake explains.
    tensor: str = ""  # The name of the one that is to blame.
    is_weak: bool = False  # It accounts for only a part of the result.


def misreadings(baseline: Baseline, setup: Setup, *, only_reads: bool = False) -> list[Cause]:
    """Each wrong idea of the layout that reproduces this run's result."""
    if any(map(setup.is_bare, baseline.call.slots)):
        return []  # What lies around such a tensor is not known.
    # Poison would make most results NaN, and one guess would fit as well as another.
    outcome = baseline.call.run(baseline.call.with_decoys(setup))
    if outcome.forward_error:
        return []
    wrong = list(baseline.disagreements(outcome, baseline.outcome))
    written = [key for key in wrong if key in baseline.outcome.written]
    key = next(iter(written + wrong), "")
    if not torch.is_tensor(outcome.values.get(key)) or (only_reads and written):
        return []
    views = [("", outcome.values[key].clone(), False)]
    if isinstance(key, str) and not only_reads:
        views += _miswritten(outcome.values[key], key, setup)
    images = {slot: slot.images() for slot in outcome.values if isinstance(slot, Slot)}
    if not baseline.allows(key, views[0][1], baseline.outcome.values[key]):
        return []
    causes = []
    for guess in [*guesses(setup.placements, list(images)), Guess("", {})]:
        predicted = _predicted(baseline, guess, images, key)
        verb, candidates = "read", views
        if isinstance(key, Slot) and key in guess.placements and predicted is not None:
            after = resolved(key.read(images[key][1], guess.placements[key]))
            verb, candidates = "write", [("", after, False)]
        for writing, actual, is_weak in candidates:
            if _reproduces(baseline, actual, predicted):
                parts = list(filter(None, [guess.text and f"{verb} {guess.text}", writing]))
                text = f"the kernel seems to {', and to '.join(parts)}"
                causes.append((len(parts), Cause(text, guess.text or writing, is_weak=is_weak)))
                break
    return [cause for _, cause in sorted(causes, key=lambda each: each[0] > 1)]  # Simplest first.


def dependence(baseline: Baseline, setup: Setup) -> Cause | None:
    """What the result depends on, other than the values of the arguments."""
    first = baseline.call.run(setup).kept()

    def changes_with(other: Setup) -> bool:
        outcome = baseline.call.run(other)
        is_raised_once = bool(outcome.error) != bool(first.error)
        return is_raised_once or bool(baseline.disagreements(outcome, first))

    if changes_with(setup):
        return Cause(UNSTEADY, UNSTEADY)
    if changes_with(replace(setup, blank=0)):
        return Cause(UNWRITTEN, UNWRITTEN)
    if not changes_with(replace(setup, decoys={*setup.decoys} ^ {*baseline.call.slots})):
        return None
    for slot in baseline.call.slots:
        if changes_with(replace(setup, decoys={*setup.decoys} ^ {slot})):
            text = f"the kernel reads memory outside {name_of(slot)}"
            return Cause(text, text, slot.name)
    return None


def likeliest(causes: Sequence[Cause], among: Sequence[Sequence[Cause]]) -> Cause | None:
    """Of the causes that fit one failure, that which fits the most `among` its tensor's."""
    fits = Counter(each for own in among for each in {c.reason for c in own if not c.is_weak})
    supported = [cause for cause in causes if fits[cause.reason]]
    return max(supported, key=lambda cause: fits[cause.reason], default=None)


def _predicted(baseline: Baseline, guess: Guess, images: Mapping[Slot, Any], key: Key) -> Any:
    """What the plain kernel gives for `key`, from the values that lie where `guess` looks."""
    if not guess.placements:
        return baseline.outcome.values[key]
    values = dict(baseline.setup.values)
    for slot, placement in guess.placements.items():
        if not slot.fits(images[slot][0], placement):
            return None
        values[slot] = resolved(slot.read(images[slot][0], placement))
    outcome = baseline.call.run(baseline.call.with_decoys(Setup(values=values)))
    return None if outcome.forward_error else outcome.values.get(key)


def _reproduces(baseline: Baseline, actual: Any, predicted: Any) -> bool:
    """A result of nothing but NaN and 0 has too many explanations."""
    if not torch.is_tensor(predicted) or not magnitudes(predicted).any():
        return False
    return not baseline.difference(actual, predicted)


def _miswritten(result: Any, name: str, setup: Setup) -> Iterator[tuple[str, Any, bool]]:
    """What the kernel meant a result to hold, if it wrote that with the wrong strides."""
    if not is_movable(result):
        return
    true, storage = placement_of(result), result.untyped_storage()
    ideas = {"as if that were contiguous": Placement.contiguous(true.sizes).strides}
    for slot, placement in setup.placements.items():
        if placement.sizes == true.sizes:
            ideas[f"with the strides of {name_of(slot)}"] = placement.strides
    for text, strides in ideas.items():
        view = replace(true, strides=strides)
        if view != true and view.end * result.element_size() <= storage.nbytes():
            yield f"write {name} {text}", viewed(storage, result.dtype, view).clone(), view.overlaps
