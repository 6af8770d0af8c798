"""The plain run that the others are compared with, and how far from it they may land.

Another layout may add the same numbers in another order. How much that can change a result depends
on the kernel, so it is measured: the kernel runs on inputs that are off by a rounding error.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch

from layout.kernels import ties
from layout.kernels.calls import Call
from layout.kernels.outcomes import Key, Outcome, Setup, is_gradient
from layout.kernels.slots import Slot
from layout.kernels.tolerance import Tolerance, distance, magnitudes, typical

_SAMPLES = 4  # Runs, to measure a spread.
_MARGIN = 4  # Times the spread that was seen.
_MOST = 0.02  # Of the size of the data: beyond that, a spread is a step in the function.


class Baseline:
    """With `values` in place of the example's, it stands in for the `original` plain run."""

    def __init__(
        self,
        call: Call,
        tolerance: Tolerance,
        values: Mapping[Slot, Any] | None = None,
        original: Baseline | None = None,
    ) -> None:
        self.call, self.setup, self._tolerance = call, Setup(values=values or {}), tolerance
        self._original = original or self
        self.outcome = call.run(self.setup).kept()
        self.notes: list[str] = []  # What the reference could not vouch for.

    def with_values(self, values: Mapping[Slot, Any]) -> Baseline:
        """A plain run on other values, as an expanded layout needs."""
        return Baseline(self.call, self._tolerance, values, self) if values else self

    def without_ties(self, wrong: Mapping[Key, str], actual: Mapping[Key, Any]) -> dict[Key, str]:
        """`wrong`, less the indices that pick other equal values, and the gradients that follow."""
        tied = {
            each.key
            for each in self._original._selections
            if each.key in wrong
            and each.is_tie(
                self.setup.values_of(each.slot),
                actual.get(each.key),
                self.outcome.values.get(each.key),
            )
        }
        if not tied:
            return dict(wrong)
        return {key: text for key, text in wrong.items() if not (key in tied or is_gradient(key))}

    def differences(self, outcome: Outcome) -> dict[Key, str]:
        """What is too far from the plain run to be rounding."""
        found = {}
        for key, text in self.disagreements(outcome, self.outcome).items():
            if key in self.outcome.values and key in outcome.values and key in self._slack:
                actual, expected = outcome.values[key], self.outcome.values[key]
                text = self.difference(actual, expected, self._slack[key]) or ""
            if text:
                found[key] = text
        return found

    def disagreements(self, actual: Outcome, expected: Outcome) -> dict[Key, str]:
        """What differs between two runs by more than the dtypes explain."""
        if actual.results != expected.results:
            names = [", ".join(each.results) or "nothing" for each in (actual, expected)]
            return {"the call": "returns {}, not {}".format(*names)}
        found: dict[Key, str | None] = {}
        for key, value in expected.values.items():
            if key in actual.values:
                found[key] = self.difference(actual.values[key], value)
            elif isinstance(key, str) and not actual.error:
                found[key] = "is missing"
        return {key: text for key, text in found.items() if text}

    def difference(self, actual: Any, expected: Any, slack: Any = 0) -> str | None:
        return self._tolerance.difference(actual, expected, self._rounding, slack)

    def allows(self, key: Key, actual: Any, expected: Any) -> str | None:
        """As `difference`, with the room that `key` was measured to need."""
        text = self.difference(actual, expected)
        return text and self.difference(actual, expected, self._slack.get(key, 0))

    def could_be_drawn(self, key: Key, actual: Any) -> bool:
        """Whether the kernel is random, and another seed lands about as far away as this."""
        expected = self.outcome.values.get(key)
        if not _are_alike(actual, expected) or key not in self._scatter:
            return False
        return not self.difference(actual, expected, _MARGIN * self._scatter[key].amax())

    @cached_property
    def _selections(self) -> list[ties.Selection]:
        if self.call.example.kwargs.get("stable") is True:  # It promises an order among ties.
            return []
        return list(ties.selections(self.outcome, self.call.inputs))

    @cached_property
    def _rounding(self) -> float:
        """The relative error of the longest sum that the arguments allow, in the coarsest dtype."""
        inexact = [slot for slot in self.call.inputs if slot.is_inexact]
        return max((self._rounding_of(slot) for slot in inexact), default=0.0)

    def _rounding_of(self, slot: Slot) -> float:
        terms = max(each.values.numel() for each in self.call.inputs)
        # Errors mostly cancel, but not when one value is added again and again.
        steps = terms if self.setup.values else 2 * math.sqrt(terms)
        eps = float(torch.finfo(slot.dtype).eps)
        return max(eps, min(eps * steps, 1e-3))

    @cached_property
    def _slack(self) -> dict[Key, Any]:
        """For each element of each result, the error that rounding was seen to cause."""
        if self._tolerance.is_given:
            return {}
        spreads = self._spreads(map(self._nudged, range(_SAMPLES)))
        if self.setup.values:
            # Repeated values make ties and singular matrices, where any answer may be right.
            return {key: _MARGIN * spread.amax() for key, spread in spreads.items()}
        scale = max(
            (typical(each.values) for each in self.call.inputs if each.is_inexact), default=0
        )
        slack = {}
        for key, spread in spreads.items():
            expected = self.outcome.values[key]
            if expected.is_floating_point() or expected.is_complex():
                most = _MOST * (magnitudes(expected) + max(scale, typical(expected)))
                slack[key] = _MARGIN * torch.minimum(spread + spread.median(), most)
        return slack

    @cached_property
    def _scatter(self) -> dict[Key, Any]:
        """How far each result moves with the seed. Those that stay where they are are left out."""
        spreads = self._spreads(replace(self.setup, seed=n + 1) for n in range(_SAMPLES))
        values = self.outcome.values
        return {
            key: spread
            for key, spread in spreads.items()
            if spread.amax() > self._rounding * magnitudes(values[key]).amax()
        }

    def _nudged(self, seed: int) -> Setup:
        """Each value moves a little towards 0, so that a probability stays below 1."""
        generator, values = torch.Generator().manual_seed(seed), dict(self.setup.values)
        for slot in self.call.slots:
            if slot.is_inexact:
                old = self.setup.values_of(slot)
                share = torch.rand(old.shape, generator=generator, device="cpu").to(old.device)
                wide = old.to(torch.promote_types(old.dtype, torch.float32))
                step = wide * (2 * self._rounding_of(slot) * share)
                values[slot] = torch.where(wide.isfinite(), wide - step, wide).to(old.dtype)
        return replace(self.setup, values=values)

    def _spreads(self, setups: Iterable[Setup]) -> dict[Key, Any]:
        """How far each element got from the plain run, in any of these runs."""
        spreads: dict[Key, Any] = {}
        for setup in setups:
            for key, spread in self._distances(self.call.run(setup)):
                spreads[key] = torch.maximum(spread, spreads.get(key, spread))
        return spreads

    def _distances(self, outcome: Outcome) -> Iterator[tuple[Key, Any]]:
        for key, expected in self.outcome.values.items():
            actual = outcome.values.get(key)
            is_output = isinstance(key, str) or key in self.outcome.written
            if is_output and _are_alike(actual, expected) and expected.numel():
                spread = distance(actual, expected).nan_to_num(math.inf, math.inf)
                # An infinity or a NaN that stays as it is has not moved.
                stays = (actual == expected) | ((actual != actual) & (expected != expected))
                yield key, spread.masked_fill(stays, 0)


def _are_alike(first: Any, second: Any) -> bool:
    are_tensors = torch.is_tensor(first) and torch.is_tensor(second)
    return bool(are_tensors and first.shape == second.shape and first.dtype == second.dtype)
