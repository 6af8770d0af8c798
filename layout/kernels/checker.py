"""The order of the work: settle on a plain run, judge each trial by it, and word the failures."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from layout.kernels import diagnosis, omissions, plain, sharing
from layout.kernels.aliasing import SharedStorage
from layout.kernels.calls import Call
from layout.kernels.examples import GRAD
from layout.kernels.findings import Trial, Verdict, WrongRun
from layout.kernels.judge import Judge
from layout.kernels.layouts import PAGE_END, SHARED, SMALLER, Argument, Skipped
from layout.kernels.outcomes import Setup, error_text
from layout.kernels.report import KernelReport
from layout.kernels.shapes import SmallerShapes
from layout.kernels.tolerance import Tolerance
from layout.kernels.trials import Trials

__tracebackhide__ = True

_log = logging.getLogger("layout.testing")


@dataclass(frozen=True)
class Options:
    reference: Callable[..., Any] | None
    skipped: Skipped
    tolerance: Tolerance


class Checker:
    def __init__(self, call: Call, options: Options) -> None:
        self._call, self._options, self._report = call, options, KernelReport()
        self._plain, self._unfit = plain.settle(
            call, options.tolerance, options.reference, options.skipped
        )
        self._wrong_runs: list[tuple[Trial, WrongRun]] = []

    def check(self) -> KernelReport:
        call, report = self._call, self._report
        report.tried.append((None, plain.layout_of(call)))
        if self._unfit:
            report.failures.append(self._unfit)
        else:
            judge = Judge(self._plain)
            self._review_plain_run(judge)
            trials = self._try_layouts(judge)
            self._word_wrong_runs()
            self._try_sharing()
            self._try_tight_allocations()
            self._try_smaller_shapes(trials)
            self._note(omissions.of_tensors(call, call.example.reach()))
            self._note(omissions.of_guards(call))
        report.calls = call.runner.calls
        return report

    def _review_plain_run(self, judge: Judge) -> None:
        call, outcome, report = self._call, self._plain.outcome, self._report
        when = plain.even_when(call)
        if crash := plain.crash_finding(call, outcome, when):
            report.failures.append(crash)
        elif outcome.error:
            text = f"the backward pass raises {when}, so no gradient is checked"
            refusal = plain.finding(call, text, [error_text(outcome.error)])
            report.refusals.append(replace(refusal, argument=GRAD))
        if outcome.error:
            call.has_backward = False
            call.gradients.clear()
        report.failures += plain.memory_findings(call, outcome, when).values()
        self._note([*omissions.of_plain_run(call, outcome), *self._plain.notes])
        for name, problem in judge.plain_fakes.items():
            if isinstance(problem, str):
                text = f"the fake kernel of {name} is wrong, {when}"
                report.failures.append(plain.finding(call, text, [problem]))
            else:
                self._note([f"the fake kernel of {name} is not checked ({error_text(problem)})"])

    def _try_layouts(self, judge: Judge) -> Trials:
        call, skipped = self._call, self._options.skipped
        trials = Trials(
            call.slots, call.members, self._plain.outcome, skipped, call.runner.is_isolated
        )
        untried: dict[tuple[Argument | None, str], list[str]] = {}
        for trial in trials:
            verdict = self._step(trial, partial(judge.verdict, trial))
            is_news = not trials.was_refused(trial)
            trials.record(trial, verdict)
            if trial.is_screening:
                if verdict.is_clean:
                    self._take(verdict, trial.layout, [each.argument for each in trial.placements])
            elif verdict.was_tried:
                verdict = verdict if is_news else replace(verdict, refusals=[])
                self._take(verdict, trial.layout, [trial.argument])
                if verdict.wrong_run:
                    self._wrong_runs.append((trial, verdict.wrong_run))
            elif trial.slot:
                untried[trial.argument, trial.layout] = verdict.notes
        for pair, notes in untried.items():  # Another placement of that layout may have served.
            self._note(notes if pair not in self._report.tried else ())
        return trials

    def _word_wrong_runs(self) -> None:
        if not self._wrong_runs:
            return
        again = partial(plain.unsteadiness, self._plain, plain.even_when(self._call))
        if drift := self._call.runner.step("the plain run again", again):
            self._report.failures.append(drift)  # The plain run is no longer what it was.
            return
        for trial, run in self._wrong_runs:
            slots = trial.placements.keys()
            alike = [
                each.causes for its, each in self._wrong_runs if its.placements.keys() == slots
            ]
            cause = diagnosis.likeliest(run.causes, alike)
            self._report.failures.append(run.finding(trial, cause))

    def _try_sharing(self) -> None:
        skipped = self._options.skipped
        slots = [each for each in self._call.inputs if (each.argument, SHARED) not in skipped]
        for group in sharing.groups(slots):
            trial = SharedStorage(self._plain, group, self._options.reference)
            self._take(self._step(trial, trial.verdict), SHARED, [None])

    def _try_tight_allocations(self) -> None:
        """Each block that the kernel allocates ends at an inaccessible page, for one run."""
        call, when = self._call, "when its own blocks end where the memory does"
        is_skipped = all((s.argument, PAGE_END) in self._options.skipped for s in call.inputs)
        if not call.runner.allocator or is_skipped or self._plain.outcome.strays:
            return

        def verdict() -> Verdict:
            outcome = replace(call.run(Setup(is_tight=True)), trespasses={})
            found = [plain.crash_finding(call, outcome, when)]
            found += plain.memory_findings(call, outcome, when).values()
            return Verdict([replace(each, layout=PAGE_END) for each in found if each])

        self._take(self._step(f"{PAGE_END!r} on what it allocates", verdict), PAGE_END, [None])

    def _try_smaller_shapes(self, trials: Trials) -> None:
        options = self._options
        if options.reference is None:
            return
        flushable = {slot.name for slot in self._call.inputs if trials.can_be_flush(slot)}
        shapes = SmallerShapes(
            self._plain, options.tolerance, options.reference, options.skipped, flushable
        )
        cuts, reasons = list(shapes), set()
        for cut in cuts:
            verdict = self._step(cut, partial(shapes.verdict, cut))
            failures = [each for each in verdict.failures if each.reason not in reasons]
            refusals = [each for each in verdict.refusals if each.reason not in reasons]
            reasons |= {each.reason for each in [*failures, *refusals]}
            self._take(replace(verdict, failures=failures, refusals=refusals), SMALLER, [None])
        if cuts and (None, SMALLER) not in self._report.tried:
            self._note([f"{SMALLER!r} was not tried, as the reference takes none"])

    def _step(self, trial: object, work: Callable[[], Verdict]) -> Verdict:
        _log.debug("trying %s", trial)
        return self._call.runner.step(str(trial), work)

    def _take(self, verdict: Verdict, layout: str, arguments: Iterable[Argument | None]) -> None:
        report = self._report
        report.failures += verdict.failures
        report.refusals += verdict.refusals
        self._note(verdict.notes)
        for argument in arguments if verdict.was_tried else ():
            if (argument, layout) not in report.tried:
                report.tried.append((argument, layout))

    def _note(self, texts: Iterable[str]) -> None:
        self._report.notes = list(dict.fromkeys([*self._report.notes, *texts]))
