"""What a check reports."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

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
