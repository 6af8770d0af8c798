"""What `verify` found, as text and JSON."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from layout.render.lines import Line, hanging
from layout.render.struct_table import described, struct_dict, struct_lines, unproven_lines
from layout.verify.result import CheckResult, Mismatch, Report
from layout.wording import counted

SHOWN = 12
"""How many mismatches the text lists for one enum, which an insertion renumbers wholesale."""

_STYLES = {"agree": "green", "mismatch": "bold red", "not run": "yellow", "failed": "bold red"}


def report_lines(report: Report) -> Iterator[Line]:
    yield from hanging("build     ", "bold", f"torch {report.version or 'of unknown version'}")
    yield from hanging(" " * 10, "", report.source)
    caveat = "" if report.is_known else ", which is not the release that the build states"
    yield from hanging("model     ", "bold", described(report.release) + caveat)
    yield []
    for check in report.checks:
        yield from hanging(
            f"{check.name:10}{check.status:10}", _STYLES[check.status], check.summary
        )
    for check in report.checks:
        if check.mismatches:
            yield from ([], [(f"Where the {check.name} check differs", "bold")])
        for name, group in groupby(check.mismatches, lambda mismatch: mismatch.struct):
            found = list(group)
            shown = found[:SHOWN] if name in report.release.enum_names else found
            for mismatch in shown:
                yield from _mismatch(mismatch)
            if more := len(found) - len(shown):
                yield [(f"  and {more} more in {name}, which --json lists", "")]
        if not report.is_known:
            yield from _real_layouts(check)
    yield from unproven_lines(report.release.unproven)
    yield []
    yield from hanging("", "", _verdict(report))


def _mismatch(mismatch: Mismatch) -> Iterator[Line]:
    name = "::".join(part for part in (mismatch.struct, mismatch.field) if part)
    yield from hanging("  ", "", f"{name}: model {mismatch.model}, real {mismatch.real}")
    for number, step in enumerate(mismatch.steps, 1):
        yield from hanging(f"{number:6}. ", "dim", step)


def _real_layouts(check: CheckResult) -> Iterator[Line]:
    """TensorImpl and StorageImpl as the compiler saw them, and any other struct that differs."""
    wanted = {"TensorImpl", "StorageImpl", *(mismatch.struct for mismatch in check.mismatches)}
    for name, struct in check.measured.structs.items() if check.measured else ():
        if name in wanted:
            yield []
            yield from struct_lines(struct, "this build")


def _verdict(report: Report) -> str:
    statuses = [check.status for check in report.checks]
    if "mismatch" in statuses:
        count = sum(len(check.mismatches) for check in report.checks)
        return f"This build differs from the model of {report.release} in {counted(count, 'way')}."
    if not report.ok:
        return "Not verified: " + ("a probe failed." if "failed" in statuses else "no check ran.")
    left_out = statuses.count("not run")
    caveat = f" {counted(left_out, 'check')} did not run." if left_out else ""
    return f"This build agrees with the model of {report.release}.{caveat}"


def report_dict(report: Report) -> dict[str, Any]:
    measured = next((check.measured for check in report.checks if check.measured), None)
    return {
        "cxx11_abi": report.release.cxx11_abi,
        "source": report.source,
        "version": report.version,
        "is_known": report.is_known,
        "ok": report.ok,
        "unproven": dict(report.release.unproven),
        "checks": [
            {
                "name": check.name,
                "status": check.status,
                "summary": check.summary,
                "mismatches": [dataclasses.asdict(mismatch) for mismatch in check.mismatches],
            }
            for check in report.checks
        ],
        "measured": measured
        and {
            "structs": {name: struct_dict(struct) for name, struct in measured.structs.items()},
            "enums": measured.enums,
        },
    }
