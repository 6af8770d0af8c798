"""What `check_kernel` found, and how that is printed."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field

from layout.kernels.layouts import Argument
from layout.wording import counted


@dataclass(frozen=True)
class Finding:
    """A failure or a refusal. `argument` is None if no one argument brought it about."""

    argument: Argument | None
    layout: str
    text: str
    rebuild: str = ""  # An expression that makes the input from the example.
    reason: object = field(default=None, repr=False)  # Findings that share it are shown as one.
    tensor: str = field(default="", repr=False)  # The name of the one tensor that is to blame.

    def __str__(self) -> str:
        return self.text


@dataclass(repr=False)
class KernelReport:
    failures: list[Finding] = field(default_factory=list)
    refusals: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # What could not be checked.
    tried: list[tuple[Argument | None, str]] = field(default_factory=list)  # With the layout.
    calls: int = 0

    def __repr__(self) -> str:
        failures = list(_grouped(self.failures))
        refusals = _grouped(each for each in self.refusals if each not in self.failures)
        layouts = counted(len({layout for _, layout in self.tried}), "layout")
        verdict = counted(len(failures), "problem") if failures else "no problems"
        lines = [*failures, *(f"refused: {each}" for each in refusals)]
        lines += [f"note: {each}" for each in self.notes]
        return indented(f"check_kernel found {verdict} in {layouts}", lines)


class KernelError(AssertionError):
    """The kernel's answer depends on the layout."""

    def __init__(self, report: KernelReport) -> None:
        super().__init__(report)
        self.report, self.failures, self.refusals = report, report.failures, report.refusals


def indented(headline: str, details: Iterable[object]) -> str:
    """How every failure reads: a headline, then the details."""
    return "\n".join([headline, *(textwrap.indent(str(detail), "  ") for detail in details)])


def _grouped(findings: Iterable[Finding]) -> Iterable[str]:
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        groups.setdefault(finding.reason or finding, []).append(finding)
    for first, *others in groups.values():
        names = ", ".join(dict.fromkeys(repr(each.layout) for each in [first, *others]))
        yield indented(first.text, [f"{'layouts' if others else 'layout'}: {names}"])
