"""The trial that keeps the example's own sharing, and blames it if the views pass without it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from layout.kernels import plain, sharing
from layout.kernels.baseline import Baseline
from layout.kernels.findings import Verdict, crash_headline, details
from layout.kernels.layouts import SHARED
from layout.kernels.outcomes import Key, Outcome, error_text, name_of
from layout.kernels.report import Finding
from layout.kernels.slots import Slot
from layout.wording import joined

__tracebackhide__ = True


class SharedStorage:
    """`group` are tensors that view one storage in the example."""

    def __init__(
        self, original: Baseline, group: Sequence[Slot], reference: Callable[..., Any] | None
    ) -> None:
        self._original, self._group, self._reference = original, group, reference
        self._names = joined([name_of(slot) for slot in group])
        self._written = original.outcome.written
        self._overlaps = sharing.overlapping(group)

    def __str__(self) -> str:
        return f"{SHARED!r} on {self._names}"

    def verdict(self) -> Verdict:
        if any(self._written.issuperset(pair) for pair in self._overlaps):
            return self._untried("the kernel writes two that overlap, and either may be the last")
        baseline = self._original.with_values(sharing.own_values(self._group))
        call, setup = baseline.call, replace(baseline.setup, sharing=[self._group])
        outcome = call.run(setup).kept()
        wrong = {} if outcome.error else self._differences(baseline, outcome, baseline.outcome)
        if not wrong and not outcome.error:
            return Verdict()
        apart = call.run(replace(setup, sharing=[[slot] for slot in self._group]))
        if apart.error or self._differences(baseline, apart, baseline.outcome):
            return self._untried("their layouts fail or are refused even in separate storages")
        if wrong and self._reference is not None:
            theirs = call.run(setup, self._reference)
            if not theirs.error and not self._differences(baseline, outcome, theirs):
                return Verdict()
        return self._blame(outcome, wrong)

    def _differences(
        self, baseline: Baseline, actual: Outcome, expected: Outcome
    ) -> dict[Key, str]:
        """A tensor that overlaps a written one changes with it, and rightly."""
        found = {}
        for key, value in expected.values.items():
            if key in self._written or key not in self._group:
                text = baseline.allows(key, actual.values.get(key), value)
                if text and not baseline.could_be_drawn(key, actual.values.get(key)):
                    found[key] = text
        return found

    def _blame(self, outcome: Outcome, wrong: dict[Key, str]) -> Verdict:
        """The written tensor is named first, as it is the one that does the harm."""
        pairs = [sorted(pair, key=lambda s: s not in self._written) for pair in self._overlaps]
        pair = min(pairs, key=lambda each: each[0] not in self._written, default=None)
        how = " overlaps ".join(map(name_of, pair)) if pair else f"{self._names} share a storage"
        when = f" when {how}, as in the example"
        blamed = pair[0] if pair else None

        def finding(headline: str, lines: Sequence[str]) -> list[Finding]:
            found = plain.finding(self._original.call, headline, list(lines), blamed)
            return [replace(found, layout=SHARED)]

        if crash := outcome.crash:
            return Verdict(finding(crash_headline(outcome.culprit, crash, when), crash.details))
        if error := outcome.error:
            return Verdict(refusals=finding(f"{outcome.culprit} raises{when}", [error_text(error)]))
        cause = "the sharing is the cause, as the same views of separate storages pass"
        return Verdict(finding(f"the kernel gives a wrong result{when}; {cause}", details(wrong)))

    def _untried(self, why: str) -> Verdict:
        note = f"{SHARED!r} was not tried on {self._names}, as {why}"
        return Verdict(notes=[note], was_tried=False)
