"""Gather the findings about some snapshots into an Explanation."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from layout.decode.snapshot import TensorSnapshot
from layout.explanation import per_tensor, sharing
from layout.explanation.report import Explanation, Finding, Survey
from layout.explanation.subject import Subject
from layout.wording import counted, rounded_bytes

KINDS = (
    "problem",
    "cannot view",
    "shares storage",
    "shares elements",
    "overlap",
    "misaligned",
    "copy on write",
    "lazy",
    "pins storage",
    "unused bytes",
    "not contiguous",
    "undecided",
)
"""The kinds of finding, the most important first, since a long report is cut at its end."""
_AT_THE_HINTS = " (at the hints)"


def account(
    tensors: Mapping[str, TensorSnapshot],
    view: Sequence[int] | str | None = None,
    named: Mapping[str, TensorSnapshot] | None = None,
) -> Explanation:
    """Explain a few tensors, each under its name. A lone tensor's name may be empty.

    `view` is a shape or a dtype to try. The tensors in `named` only lend their names, as when one
    is the base of a view.
    """
    subjects = _subjects(tensors)
    findings, answers = _of_each(subjects, view)
    findings += [*sharing.shared_storages(subjects), *sharing.pinned_storages(subjects)]
    if len(subjects) > 1:
        findings += sharing.shared_elements(subjects, joins_ties=False)
    kinds = {finding.kind for finding in findings}
    if len(subjects) > 1 and not kinds & {"shares elements", "undecided"}:
        shared = "no element" if "shares storage" in kinds else "nothing"
        answers.append(_qualified(f"They share {shared}.", subjects))
    if len(subjects) == 1 and not (findings or answers or subjects[0].why_unknown):
        usual = "It is contiguous, and nothing about its layout is unusual."
        answers.append(_qualified(usual, subjects))
    names = {tensor.address: name for name, tensor in (named or {}).items()}
    names |= {subject.snapshot.address: subject.name for subject in reversed(subjects)}
    summaries = tuple(subject.summary(names) for subject in subjects)
    told = _in_order(findings, subjects)
    return Explanation(tuple(tensors.values()), tuple(tensors), summaries, told, tuple(answers))


def survey(
    tensors: Mapping[str, TensorSnapshot],
    view: Sequence[int] | str | None = None,
    unsaved: Collection[str] = (),
    remarks: Sequence[str] = (),
) -> Survey:
    """Tell only what is remarkable about the tensors of a model or a checkpoint.

    `unsaved` are the names that a state_dict would leave out. `remarks` go under the totals.
    """
    subjects = _subjects(tensors)
    findings, answers = _of_each(subjects, view)
    findings += sharing.shared_storages(subjects)
    findings += sharing.shared_elements(subjects, joins_ties=True)
    saved = [subject for subject in subjects if subject.name not in unsaved]
    unused = sorted(sharing.unused_bytes(saved), key=lambda each: -each[0])
    findings += (finding for _, finding in unused)
    if subjects and not findings:
        usual = "None is tied, all are contiguous, and torch.save would write no unused byte."
        answers.append(_qualified(usual, subjects))
    totals = _totals(subjects, saved, sum(nbytes for nbytes, _ in unused))
    told = _in_order(findings, subjects)
    return Survey(tuple(tensors.values()), tuple(tensors), (totals, *remarks), told, tuple(answers))


def _subjects(tensors: Mapping[str, TensorSnapshot]) -> list[Subject]:
    return [Subject(i, name, tensor) for i, (name, tensor) in enumerate(tensors.items())]


def _of_each(
    subjects: Sequence[Subject], view: Sequence[int] | str | None
) -> tuple[list[Finding], list[str]]:
    """Give the findings about one tensor at a time, and a sentence for each view that works."""
    findings, answers = [], []
    for subject in subjects:
        result = None if view is None else per_tensor.viewed(subject, view)
        if isinstance(result, str):
            answers.append(_qualified(result, [subject]))
        elif result:
            findings.append(result)
        findings += per_tensor.findings(subject)
    return findings, answers


def _in_order(findings: list[Finding], subjects: Sequence[Subject]) -> tuple[Finding, ...]:
    """Sort findings by kind, and mark those that hold only at a symbolic tensor's hints."""
    return tuple(
        each
        if each.kind in ("problem", "undecided")
        else replace(each, text=_qualified(each.text, (subjects[i] for i in each.tensors)))
        for each in sorted(findings, key=lambda finding: KINDS.index(finding.kind))
    )


def _qualified(text: str, subjects: Iterable[Subject]) -> str:
    """Add "(at the hints)" to a statement, if it is about any symbolic tensor."""
    if not any(subject.is_at_hints for subject in subjects):
        return text
    return f"{text[:-1]}{_AT_THE_HINTS}." if text.endswith(".") else text + _AT_THE_HINTS


def _totals(subjects: Sequence[Subject], saved: Sequence[Subject], unused: int) -> str:
    """Write a survey's first line: its tensors, storages and bytes, and any unused bytes."""

    def nbytes(some: Sequence[Subject]) -> int:
        sizes = (group[0].nbytes for group in sharing.by_storage(some))
        return sum(size for size in sizes if isinstance(size, int))

    storages = counted(len(sharing.by_storage(subjects)), "storage")
    text = (
        f"{counted(len(subjects), 'tensor')} over {storages} of {rounded_bytes(nbytes(subjects))}"
    )
    if unused:
        has_data = any(subject.data_ptr for subject in saved)
        text += (
            f". {'' if has_data else 'If they had data, '}torch.save would write "
            f"{rounded_bytes(nbytes(saved))}, of which no tensor uses {rounded_bytes(unused)}"
        )
    return _qualified(f"{text}.", subjects)
