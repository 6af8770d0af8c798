"""Turn what went wrong in a run into a finding that reads as a diagnosis."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from layout.testing.failure import report
from layout.testing.kernels.diagnosis import Cause
from layout.testing.kernels.layouts import LAYOUTS, Argument, Placement
from layout.testing.kernels.outcomes import Key, Outcome, error_text, is_gradient, name_of
from layout.testing.kernels.report import Finding
from layout.testing.kernels.slots import Slot
from layout.wording import joined


@dataclass(frozen=True)
class Trial:
    """One layout, given to one tensor or to several at once."""

    layout: str
    placements: Mapping[Slot, Placement]

    @property
    def slot(self) -> Slot | None:
        """The tensor that is moved, if there is just one."""
        return next(iter(self.placements)) if len(self.placements) == 1 else None

    @property
    def argument(self) -> Argument | None:
        return self.slot.argument if self.slot else None

    @property
    def subject(self) -> str:
        if not self.slot:
            return "the call"
        return "the incoming gradient " * self.slot.is_gradient + name_of(self.slot)

    def condition(self, *, with_name: bool) -> str:
        """Such as "its rows have gaps (strides (8, 1))", or the same with the tensor's name."""
        if not self.slot:
            names = joined([name_of(slot) for slot in self.placements])
            return f"{names} have the layout {self.layout!r} at once"
        text, numbers = LAYOUTS[self.layout], str(self.placements[self.slot])
        if with_name:
            pronoun, rest = text.split(" ", 1)
            text = self.subject + {"it": " ", "its": "'s "}[pronoun] + rest
        return f"{text} ({numbers})" if numbers else text

    def wrong_fake(self, operator: str, mismatch: str) -> Finding:
        headline = f"the fake kernel of {operator} is wrong when {self.condition(with_name=True)}"
        return self.finding(headline, [mismatch], operator)

    def refusal(self, who: str, error: Exception) -> Finding:
        headline = f"{who} raises when {self.condition(with_name=True)}"
        return self.finding(headline, [error_text(error)], (who, type(error)))

    def finding(self, headline: str, lines: list[str], reason: object) -> Finding:
        rebuild = ", ".join(slot.rebuild(each) for slot, each in self.placements.items())
        text = report(headline, [*lines, f"to rebuild the input: {rebuild}"])
        names = tuple(slot.name for slot in self.placements)
        return Finding(self.argument, self.layout, text, rebuild, (names, reason))


class WrongRun:
    """A trial that failed. It is worded last, once the other failures can vouch for a cause."""

    def __init__(
        self,
        trial: Trial,
        outcome: Outcome,
        plain: Outcome,
        wrong: Mapping[Key, str],
        strays: Mapping[Key, str],
    ) -> None:
        self.trial = trial
        self.causes: list[Cause] = []
        self._details = [*details(wrong), *stray_details(strays)]
        symptoms = [*self._changes(outcome, plain, wrong), *map(self._stray, strays)]
        self._symptoms = " and ".join(dict.fromkeys(symptoms))

    def finding(self, cause: Cause | None) -> Finding:
        trial = self.trial
        headline = f"{trial.subject} {self._symptoms} when {trial.condition(with_name=False)}"
        if cause is None:
            return trial.finding(headline, self._details, self._symptoms)
        return trial.finding(f"{headline}; {cause.text}", self._details, cause.reason)

    def _changes(self, outcome: Outcome, plain: Outcome, wrong: Mapping[Key, str]) -> Iterator[str]:
        for key in wrong:
            is_own, name = key is self.trial.slot, name_of(key)
            if isinstance(key, Slot) and key not in plain.changed:
                yield "is changed by the kernel" if is_own else f"makes the kernel change {name}"
            elif isinstance(key, Slot) and key not in outcome.changed:
                unchanged = "is left unchanged" if is_own else f"leaves {name} unchanged"
                yield f"{unchanged}, although the plain run changes it,"
            elif not is_gradient(key):
                yield "gives a wrong result"
            elif not any(result in wrong for result in plain.results):
                yield "gives a wrong gradient"

    def _stray(self, key: Key) -> str:
        if key is self.trial.slot:
            return "is written outside its view"
        return f"makes the kernel write outside {name_of(key)}"


def details(wrong: Mapping[Key, str], most: int = 3) -> list[str]:
    lines = [f"{name_of(key)} {text}" for key, text in wrong.items()]
    return lines[:most] + [f"and {len(lines) - most} more"] * (len(lines) > most)


def stray_details(strays: Mapping[Key, str]) -> list[str]:
    return [f"a write outside {name_of(key)}: {text}" for key, text in strays.items()]
