"""What a check reports, and what `verify` makes of them all."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from layout.abi import Release
from layout.verify.measured import Measured

Status: TypeAlias = Literal["agree", "mismatch", "not run", "failed"]
"""`not run` means that something the check needs is absent; `failed`, that its probe broke."""


@dataclass(frozen=True)
class Mismatch:
    """One thing on which the model and the real torch differ."""

    struct: str
    field: str
    model: str
    real: str
    steps: tuple[str, ...] = ()
    """The operations that reproduce a difference in behaviour."""


@dataclass(frozen=True)
class CheckResult:
    """The outcome of one check."""

    name: str
    status: Status
    summary: str
    """What was compared, or why nothing was."""
    mismatches: tuple[Mismatch, ...] = ()
    digests: tuple[str, ...] = ()
    """From the binary check: hashes of what the real library did."""
    measured: Measured | None = None
    """From the compiler check: the real layouts."""


@dataclass(frozen=True)
class Report:
    """What `verify` found."""

    source: str
    """The wheel or folder that was checked."""
    version: str | None
    """What that build says that it is."""
    release: Release
    """What it was compared against."""
    is_known: bool
    """False if the two differ, as for a nightly."""
    checks: tuple[CheckResult, ...]

    @property
    def exit_status(self) -> int:
        """1 for a mismatch, 2 if a probe broke or nothing could run, and otherwise 0."""
        statuses = {check.status for check in self.checks}
        if "mismatch" in statuses:
            return 1
        return 0 if "agree" in statuses and "failed" not in statuses else 2

    @property
    def ok(self) -> bool:
        """Whether something was checked, and all that was checked agrees."""
        return self.exit_status == 0
