"""The order of the work: settle on a plain run, judge each trial by it, and word the failures."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from layout.testing.kernels import diagnosis, plain
from layout.testing.kernels.baseline import Baseline
from layout.testing.kernels.calls import GRAD, Call
from layout.testing.kernels.layouts import EXPANDED, Skipped
from layout.testing.kernels.outcomes import Outcome, Setup, error_text, name_of
from layout.testing.kernels.report import KernelReport
from layout.testing.kernels.slots import Slot
from layout.testing.kernels.tolerance import Tolerance
from layout.testing.kernels.trials import Trials
from layout.testing.kernels.wording import Trial, WrongRun, stray_details

__tracebackhide__ = True

_log = logging.getLogger("layout.testing")


class Checker:
    def __init__(
        self,
        call: Call,
        reference: Callable[..., Any] | None,
        skipped: Skipped,
        tolerance: Tolerance,
    ) -> None:
        self._call, self._tolerance, self._report = call, tolerance, KernelReport()
        self._plain, self._unfit = plain.settle(call, tolerance, reference, skipped)
        self._skipped = skipped
        self._wrong_runs: list[WrongRun] = []
        self._unchecked_fakes: set[str] = set()

    def check(self) -> KernelReport:
        self._report.tried.append((None, plain.layout_of(self._call)))
        if self._unfit:
            self._report.failures.append(self._unfit)
        else:
            self._review_plain_run()
            trials = Trials(self._call.slots, self._plain.outcome.written, self._skipped)
            for trial in trials:
                self._try(trial, trials)
            self._word_wrong_runs()
        self._report.calls = self._call.count
        return self._report

    def _review_plain_run(self) -> None:
        call, outcome, report = self._call, self._plain.outcome, self._report
        if outcome.error:
            text = f"the backward pass raises {plain.even_when(call)}, so no gradient is checked"
            report.refusals.append(plain.finding(call, text, [error_text(outcome.error)], GRAD))
            call.has_backward = False
            call.gradients.clear()
        elif any(slot.example.requires_grad for slot in call.inputs) and not outcome.has_gradients:
            self._note("no result requires grad, so no gradient is checked")
        report.notes += self._plain.notes
        for key, where in outcome.strays.items():
            text = f"the kernel writes outside {name_of(key)}, {plain.even_when(call)}"
            argument = key.argument if isinstance(key, Slot) else None
            report.failures.append(plain.finding(call, text, stray_details({key: where}), argument))
        for name, problem in self._fake_problems(outcome):
            self._unchecked_fakes.add(name)  # It would be the same in every layout.
            if isinstance(problem, str):
                text = f"the fake kernel of {name} is wrong, {plain.even_when(call)}"
                report.failures.append(plain.finding(call, text, [problem]))
            else:
                self._note(f"the fake kernel of {name} is not checked ({error_text(problem)})")
        for name in outcome.results:
            if isinstance(kind := outcome.values[name], type):
                self._note(f"{name} is not compared, as its class is {kind.__name__}")
        for name, tensor in call.fixed.items():
            if tensor.numel():
                self._note(f"`{name}` keeps its layout, as it is resized or is not plain and dense")
        if call.slots and outcome.values.keys() <= set(call.slots) and not outcome.written:
            self._note("the call returns nothing and changes nothing, so little can be compared")

    def _try(self, trial: Trial, trials: Trials) -> None:
        _log.debug("trying %r on %s", trial.layout, ", ".join(map(name_of, trial.placements)))
        baseline, report = self._baseline_for(trial), self._report
        if baseline is None:
            return
        if (trial.argument, trial.layout) not in report.tried:
            report.tried.append((trial.argument, trial.layout))
        setup = replace(baseline.setup, placements=trial.placements)
        outcome = self._call.run(setup)
        if outcome.error:  # It is no refusal if the kernel read poison, and then choked on that.
            setup = self._call.with_decoys(setup)
            outcome = self._call.run(setup)
        if outcome.error and trials.refuse(trial):
            who = "the backward pass" if outcome.in_backward else "the kernel"
            report.refusals.append(trial.refusal(who, outcome.error))
        if wrong_run := self._judge(trial, baseline, setup, outcome):
            trials.fail(trial)
            self._wrong_runs.append(wrong_run)
        for name, problem in self._fake_problems(outcome):
            if isinstance(problem, str):
                trials.fail(trial)
                report.failures.append(trial.wrong_fake(name, problem))
            elif trials.refuse(trial):
                report.refusals.append(trial.refusal(f"the fake kernel of {name}", problem))

    def _baseline_for(self, trial: Trial) -> Baseline | None:
        """An expanded tensor repeats its values, so it needs a plain run of its own.

        None if the kernel does not take those values, or writes to them.
        """
        if trial.layout != EXPANDED:
            return self._plain
        values = {slot: slot.repeated(each) for slot, each in trial.placements.items()}
        baseline = Baseline(self._call, self._tolerance, values)
        is_written = any(not slot.is_gradient for slot in baseline.outcome.written & values.keys())
        return None if baseline.outcome.error or is_written else baseline

    def _judge(
        self, trial: Trial, baseline: Baseline, setup: Setup, outcome: Outcome
    ) -> WrongRun | None:
        known = self._plain.outcome.strays.keys() | baseline.outcome.strays.keys()
        strays = {key: where for key, where in outcome.strays.items() if key not in known}
        wrong, causes = {}, []
        if not outcome.forward_error and baseline.disagreements(outcome, baseline.outcome):
            outcome = outcome.kept()
            wrong = baseline.differences(outcome)
        if wrong and baseline is not self._plain and plain.unsteadiness(baseline):
            return None  # The repeated values break the kernel's rules, in any layout.
        if wrong and all(baseline.could_be_drawn(key, outcome.values.get(key)) for key in wrong):
            # Random numbers are often dealt out in the order of memory, which is no mistake.
            causes = diagnosis.misreadings(baseline, setup, only_reads=True)
            if not causes:
                self._note("the random draws follow the layout, so results are compared roughly")
                wrong = {}
        elif wrong:
            causes = diagnosis.misreadings(baseline, setup)
            if all(each.is_weak for each in causes):
                causes += filter(None, [diagnosis.dependence(baseline, setup)])
        if not wrong and not strays:
            return None
        wrong_run = WrongRun(trial, outcome, baseline.outcome, wrong, strays)
        wrong_run.causes = causes
        return wrong_run

    def _word_wrong_runs(self) -> None:
        if self._wrong_runs and (drift := plain.unsteadiness(self._plain)):
            self._report.failures.append(drift)  # The plain run is no longer what it was.
            return
        for run in self._wrong_runs:
            slots = run.trial.placements.keys()
            alike = [each for each in self._wrong_runs if each.trial.placements.keys() == slots]
            cause = diagnosis.likeliest(run.causes, [each.causes for each in alike])
            self._report.failures.append(run.finding(cause))

    def _fake_problems(self, outcome: Outcome) -> Iterator[tuple[str, str | Exception]]:
        """For each custom operator that ran: how its fake kernel differs, or what it raises."""
        reported = set(self._unchecked_fakes)
        for call in outcome.operators:
            problem: str | Exception | None
            try:
                problem = None if call.name in reported else call.mismatch()
            except Exception as error:
                problem = error
            if problem:
                reported.add(call.name)
                yield call.name, problem

    def _note(self, text: str) -> None:
        if text not in self._report.notes:
            self._report.notes.append(text)
