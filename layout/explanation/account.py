"""Gather the findings about some snapshots into an Explanation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from layout.decode.snapshot import TensorSnapshot
from layout.explanation import alone, together
from layout.explanation.report import Explanation, Finding
from layout.explanation.subject import Subject

KINDS = (
    *("problem", "cannot view", "shares storage", "shares elements", "overlap", "misaligned"),
    *("copy on write", "lazy", "pins storage", "not contiguous", "undecided"),
)
"""In the order in which they are told, so that a long report loses the least when it is cut."""


def account(
    tensors: Mapping[str, TensorSnapshot],
    view: Sequence[int] | str | None = None,
    bystanders: Mapping[str, TensorSnapshot] | None = None,
) -> Explanation:
    """`tensors` are by name. A lone tensor's name may be empty. `view` is a shape or a dtype.

    `bystanders` only lend their names, as when one is the base of a view.
    """
    subjects = [Subject(i, name, tensor) for i, (name, tensor) in enumerate(tensors.items())]
    results = [] if view is None else [alone.viewed(subject, view) for subject in subjects]
    findings = [
        *(result for result in results if isinstance(result, Finding)),
        *(finding for subject in subjects for finding in alone.findings(subject)),
        *together.findings(subjects),
    ]
    findings.sort(key=lambda finding: KINDS.index(finding.kind))
    answers = [result for result in results if isinstance(result, str)]
    kinds = {finding.kind for finding in findings}
    if len(subjects) > 1 and not kinds & {"shares elements", "undecided"}:
        answers.append(
            "They share no element." if "shares storage" in kinds else "They share nothing."
        )
    if len(subjects) == 1 and not (findings or answers or subjects[0].why_unknown):
        answers.append("It is contiguous, and nothing about its layout is unusual.")
    names = {tensor.address: name for name, tensor in (bystanders or {}).items()}
    names |= {subject.snapshot.address: subject.name for subject in reversed(subjects)}
    summaries = tuple(subject.summary(names) for subject in subjects)
    return Explanation(tuple(tensors.values()), summaries, tuple(findings), tuple(answers))
