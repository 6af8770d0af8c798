"""Smaller shapes, cut from the example: a loop's tail, a size of 1 and a size of 0."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from layout.kernels import plain, trees
from layout.kernels.baseline import Baseline
from layout.kernels.calls import Call
from layout.kernels.examples import Example
from layout.kernels.findings import Verdict
from layout.kernels.layouts import ALIGNMENT, SMALLER, Skipped, flush
from layout.kernels.outcomes import Setup, error_text, name_of
from layout.kernels.report import Finding
from layout.kernels.slots import is_movable
from layout.kernels.tolerance import Tolerance
from layout.wording import joined

__tracebackhide__ = True


@dataclass(frozen=True)
class Cut:
    """All dimensions of one size shrink together, so nothing broadcasts that did not before."""

    old: int
    new: int

    def __str__(self) -> str:
        return f"{SMALLER!r}, with each size of {self.old} cut to {self.new}"

    def of(self, leaf: Any, rank: int) -> Any:
        """An argument after the cut. A number too large to be a dimension is taken for a size."""
        if type(leaf) is int and leaf == self.old and leaf > rank:
            return self.new
        if not is_movable(leaf) or self.old not in leaf.shape:
            return leaf
        part = leaf.detach()[self._index(leaf)].clone()
        if type(leaf) is torch.nn.Parameter:
            part = torch.nn.Parameter(part, leaf.requires_grad)
        vars(part).update(vars(leaf))
        if leaf.is_leaf and leaf.grad is not None:
            part.grad = self.of(leaf.grad, rank)
        part.requires_grad_(leaf.requires_grad)
        return part if leaf.is_leaf else part.clone()

    def expression(self, name: str, leaf: Any) -> str:
        index = ", ".join(f":{self.new}" if size == self.old else ":" for size in leaf.shape)
        return f"{name}[{index}].clone()"

    def _index(self, leaf: Any) -> tuple[slice, ...]:
        return tuple(slice(self.new if size == self.old else None) for size in leaf.shape)


class SmallerShapes:
    """`flushable` names the tensors that may be put flush against the end of their memory."""

    def __init__(
        self,
        original: Baseline,
        tolerance: Tolerance,
        reference: Callable[..., Any],
        skipped: Skipped,
        flushable: Collection[str],
    ) -> None:
        self._original, self._tolerance, self._reference = original, tolerance, reference
        self._whole, self._flushable = original.call, flushable
        self._tensors = [
            (argument, name, leaf)
            for argument, name, leaf in self._whole.example.leaves
            if is_movable(leaf)
        ]
        self._kept = {
            size
            for argument, _, leaf in self._tensors
            for size in leaf.shape
            if (argument, SMALLER) in skipped
        }

    def __iter__(self) -> Iterator[Cut]:
        sizes = {size for _, _, leaf in self._tensors for size in leaf.shape} - self._kept
        for old in sorted(sizes, reverse=True):
            # Two less is for a kernel whose size must be even.
            smaller = sorted({old - 1, old - 2, 1, 0}, reverse=True)
            yield from (Cut(old, new) for new in smaller if 0 <= new < old)

    def verdict(self, cut: Cut) -> Verdict:
        call = self._call_after(cut)
        if call.run(Setup(), self._reference).error:
            return Verdict(was_tried=False)
        changed = [each for each in self._tensors if cut.old in each[2].shape]
        shapes = {name: leaf for _, name, leaf in call.example.leaves}
        when = joined([f"`{name}` has shape {tuple(shapes[name].shape)}" for _, name, _ in changed])
        failures, refusals = self._findings(call, f"when {when}")
        rebuild = ", ".join(cut.expression(name, leaf) for _, name, leaf in changed)

        def placed(finding: Finding) -> Finding:
            text = finding.text.replace(f", when {when}", f" when {when}")
            # The findings of other cuts differ in their numbers.
            headline = text.partition("\n")[0].replace(when, "")
            reason = SMALLER, re.sub(r"[\d,]+ bytes?|the first byte", "", headline)
            text += f"\n  to rebuild the input: {rebuild}"
            if finding.argument is None and len(changed) == 1:
                finding = replace(finding, argument=changed[0][0], tensor=changed[0][1])
            return replace(finding, layout=SMALLER, text=text, rebuild=rebuild, reason=reason)

        return Verdict(list(map(placed, failures)), list(map(placed, refusals)))

    def _findings(self, call: Call, when: str) -> tuple[list[Finding], list[Finding]]:
        """The failures and the refusals."""
        baseline, unfit = plain.attempt(call, self._tolerance, self._reference, when)
        outcome, before = baseline.outcome, self._original.outcome
        known = {*map(name_of, before.strays), *before.trespasses}
        writes = plain.memory_findings(call, outcome, when)
        failures = [finding for name, finding in writes.items() if name not in known]
        failures += filter(None, [unfit or plain.crash_finding(call, outcome, when)])
        if outcome.error and not outcome.crash:
            headline = f"{outcome.culprit} raises {when}"
            return failures, [plain.finding(call, headline, [error_text(outcome.error)])]
        # The example's size may be a multiple of the vector's, which hides a load past the end.
        placements = {
            slot: flush(slot.home, ALIGNMENT // slot.itemsize)
            for slot in call.inputs
            if slot.name in self._flushable
        }
        if placements and not failures and not writes:
            fenced = call.run(Setup(placements=placements))
            if fenced.crash and fenced.crash.fault:
                failures += filter(None, [plain.crash_finding(call, fenced, when)])
        return failures, []

    def _call_after(self, cut: Cut) -> Call:
        whole, example = self._whole, self._whole.example
        rank = max(leaf.dim() for _, _, leaf in self._tensors)
        parts = {id(leaf): cut.of(leaf, rank) for _, _, leaf in example.leaves}
        args, kwargs = trees.mapped((example.args, example.kwargs), lambda leaf: parts[id(leaf)])
        call = Call(Example(example.fn, args, kwargs), whole.state, whole.runner)
        call.has_backward = whole.has_backward
        as_given = {slot.name for slot in whole.inputs if slot.home != slot.plain}
        for slot in call.inputs:
            if slot.name in as_given:
                slot.home = slot.given
        return call
