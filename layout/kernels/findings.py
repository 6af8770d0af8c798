"""Turn what went wrong in a run into a finding that reads as a diagnosis."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from layout.kernels.diagnosis import Cause
from layout.kernels.isolation.crashes import Crash
from layout.kernels.layouts import LAYOUTS, PAGE_END, PAGE_START, Argument, Placement
from layout.kernels.outcomes import Key, Outcome, error_text, is_gradient, name_of
from layout.kernels.report import Finding, indented
from layout.kernels.slots import Slot
from layout.wording import joined


@dataclass(frozen=True)
class Trial:
    """One layout, given to one tensor or to several at once."""

    layout: str
    placements: Mapping[Slot, Placement]
    is_screening: bool = False  # Only whether it goes wrong counts, and not how.

    def __str__(self) -> str:
        """Its name, which no other trial of the check has."""
        moves = [
            f"{name_of(slot)} ({each})" if str(each) else name_of(slot)
            for slot, each in self.placements.items()
        ]
        purpose = ", to screen them" if self.is_screening else ""
        return f"{self.layout!r} on {joined(moves)}{purpose}"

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
        name = name_of(self.slot)
        return f"the incoming gradient {name}" if self.slot.is_gradient else name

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
        return self.finding(headline, [error_text(error)], (who, type(error).__name__))

    def crash(self, who: str, crash: Crash) -> Finding:
        headline = crash_headline(who, crash, f" when {self.condition(with_name=True)}")
        return self.finding(headline, list(crash.details), (who, crash.verb, crash.details[:1]))

    def finding(self, headline: str, lines: list[str], reason: object) -> Finding:
        rebuild = ", ".join(slot.rebuild(each) for slot, each in self.placements.items())
        if self.layout not in (PAGE_END, PAGE_START):  # Plain torch cannot make those.
            lines = [*lines, f"to rebuild the input: {rebuild}"]
        names = tuple(slot.name for slot in self.placements)
        tensor = self.slot.name if self.slot else ""
        text = indented(headline, lines)
        return Finding(self.argument, self.layout, text, rebuild, (names, reason), tensor)


class WrongRun:
    """A trial that failed. It is worded last, once the other failures can vouch for a cause."""

    def __init__(
        self,
        trial: Trial,
        outcome: Outcome,
        plain: Outcome,
        wrong: Mapping[Key, str],
        strays: Mapping[Key, str],
        causes: list[Cause],
    ) -> None:
        self.causes = causes
        self._details = [*details(wrong), *strays.values()]
        symptoms = [*_changes(trial, outcome, plain, wrong), *(_stray(trial, x) for x in strays)]
        self._symptoms = " and ".join(dict.fromkeys(symptoms))

    def finding(self, trial: Trial, cause: Cause | None) -> Finding:
        headline = f"{trial.subject} {self._symptoms} when {trial.condition(with_name=False)}"
        if cause is None:
            return trial.finding(headline, self._details, self._symptoms)
        return trial.finding(f"{headline}; {cause.text}", self._details, cause.reason)


@dataclass
class Verdict:
    """What one step of the check found. It holds no tensor, so a child process can send it."""

    failures: list[Finding] = field(default_factory=list)
    refusals: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    wrong_run: WrongRun | None = None
    was_tried: bool = True

    @property
    def has_failed(self) -> bool:
        return bool(self.failures or self.wrong_run)

    @property
    def is_clean(self) -> bool:
        return self.was_tried and not self.has_failed and not self.refusals


def crash_headline(who: str, crash: Crash, when: str) -> str:
    return f"{who} {crash.verb}{when}{f': {crash.cause}' if crash.cause else ''}"


def details(wrong: Mapping[Key, str], most: int = 3) -> list[str]:
    lines = [f"{name_of(key)} {text}" for key, text in wrong.items()]
    return lines if len(lines) <= most else [*lines[:most], f"and {len(lines) - most} more"]


def _changes(
    trial: Trial, outcome: Outcome, plain: Outcome, wrong: Mapping[Key, str]
) -> Iterator[str]:
    for key in wrong:
        is_own, name = key is trial.slot, name_of(key)
        if isinstance(key, Slot) and key not in plain.changed:
            yield "is changed by the kernel" if is_own else f"makes the kernel change {name}"
        elif isinstance(key, Slot) and key not in outcome.changed:
            unchanged = "is left unchanged" if is_own else f"leaves {name} unchanged"
            yield f"{unchanged}, although the plain run changes it,"
        elif not is_gradient(key):
            yield "gives a wrong result"
        elif not any(result in wrong for result in plain.results):
            yield "gives a wrong gradient"


def _stray(trial: Trial, key: Key) -> str:
    if key is trial.slot:
        return "is written outside its view"
    return f"makes the kernel write outside {name_of(key)}"
