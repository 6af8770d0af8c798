"""Run one trial, and say what it shows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from layout.kernels import diagnosis, plain
from layout.kernels.baseline import Baseline
from layout.kernels.findings import Trial, Verdict, WrongRun
from layout.kernels.isolation.crashes import Crash
from layout.kernels.layouts import EXPANDED, FENCED, HUGE_STRIDES
from layout.kernels.outcomes import Key, Outcome, Setup, name_of
from layout.kernels.storages import NoRoom
from layout.wording import joined

__tracebackhide__ = True

_RANDOM = "the random draws follow the layout, so results are compared roughly"
_NO_REPEATS = "the kernel does not take repeated values"
_TIES = "the indices that it returns pick among equal values by the layout, which is allowed"


class Judge:
    """It keeps nothing from one trial to the next, so a new process can take over at any."""

    def __init__(self, baseline: Baseline) -> None:
        self._plain, self._call = baseline, baseline.call
        # What is wrong with a fake kernel in the plain run would be wrong in every layout.
        self.plain_fakes: dict[str, str | Exception] = {}
        self.plain_fakes = dict(self._fake_problems(baseline.outcome))

    def verdict(self, trial: Trial) -> Verdict:
        baseline = self._baseline_for(trial)
        if isinstance(baseline, str):
            return _untried(trial, baseline)
        setup = replace(baseline.setup, placements=trial.placements)
        try:
            outcome = self._call.run(setup)
        except NoRoom as error:
            return _untried(trial, f"the system has no room for it ({error})")
        if outcome.error and not outcome.crash:
            # It is no refusal if the kernel read poison, and then choked on that.
            setup = self._call.with_decoys(setup)
            outcome = self._call.run(setup)
        if outcome.crash:
            return self._crashed(trial, outcome.culprit, outcome.crash)
        verdict = Verdict()
        if outcome.error:
            verdict.refusals.append(trial.refusal(outcome.culprit, outcome.error))
        for name, trespass in outcome.trespasses.items():
            if name not in self._plain.outcome.trespasses:
                headline = f"when {trial.condition(with_name=True)}, {trespass.text}"
                verdict.failures.append(trial.finding(headline, [], name))
        self._compare(trial, baseline, setup, outcome, verdict)
        if verdict.wrong_run and baseline is not self._plain and plain.unsteadiness(baseline, ""):
            return _untried(trial, _NO_REPEATS)
        for name, problem in self._fake_problems(outcome) if trial.layout not in FENCED else ():
            if isinstance(problem, str):
                verdict.failures.append(trial.wrong_fake(name, problem))
            elif not verdict.refusals:
                verdict.refusals.append(trial.refusal(f"the fake kernel of {name}", problem))
        return verdict

    def _new_strays(self, outcome: Outcome) -> dict[Key, str]:
        known = self._plain.outcome.strays
        return {key: how for key, how in outcome.strays.items() if key not in known}

    def _baseline_for(self, trial: Trial) -> Baseline | str:
        """An expanded tensor repeats its values, so it needs a plain run of its own; or why not."""
        if trial.layout != EXPANDED:
            return self._plain
        values = {slot: slot.repeated(each) for slot, each in trial.placements.items()}
        baseline = self._plain.with_values(values)
        if baseline.outcome.error or self._new_strays(baseline.outcome):
            return _NO_REPEATS
        if baseline.outcome.written & values.keys():
            return "the kernel writes to it"
        return baseline

    def _crashed(self, trial: Trial, who: str, crash: Crash) -> Verdict:
        """A kernel may copy a whole storage, which one with huge strides cannot offer."""
        if trial.layout == HUGE_STRIDES and crash.wanted:
            return _untried(trial, "the kernel allocates as much as the strides span")
        if trial.layout == HUGE_STRIDES and crash.fault and crash.fault.is_between_rows:
            return _untried(trial, "the kernel touches the storage between the rows")
        return Verdict(failures=[trial.crash(who, crash)])

    def _compare(
        self, trial: Trial, baseline: Baseline, setup: Setup, outcome: Outcome, verdict: Verdict
    ) -> None:
        strays, causes = self._new_strays(outcome), []
        wrong: Mapping[Key, str] = {}
        if not outcome.forward_error and baseline.disagreements(outcome, baseline.outcome):
            outcome = outcome.kept()
            differences = baseline.differences(outcome)
            wrong = differences and baseline.without_ties(differences, outcome.values)
            if wrong != differences:
                verdict.notes.append(_TIES)
        if wrong and all(baseline.could_be_drawn(key, outcome.values.get(key)) for key in wrong):
            # Random numbers are often dealt out in the order of memory, which is no mistake.
            causes = diagnosis.misreadings(baseline, setup, only_reads=True)
            if not causes:
                verdict.notes.append(_RANDOM)
                wrong = {}
        elif wrong and not trial.is_screening:
            causes = diagnosis.misreadings(baseline, setup)
            if all(each.is_weak for each in causes):
                causes += filter(None, [diagnosis.dependence(baseline, setup)])
        if wrong or strays:
            verdict.wrong_run = WrongRun(trial, outcome, baseline.outcome, wrong, strays, causes)

    def _fake_problems(self, outcome: Outcome) -> Iterator[tuple[str, str | Exception]]:
        """For each custom operator that ran: how its fake kernel differs, or what it raises."""
        reported = set(self.plain_fakes)
        for call in outcome.operators:
            problem: str | Exception | None
            try:
                problem = None if call.name in reported else call.mismatch()
            except Exception as error:
                problem = error
            if problem:
                reported.add(call.name)
                yield call.name, problem


def _untried(trial: Trial, why: str) -> Verdict:
    names = joined([name_of(slot) for slot in trial.placements])
    return Verdict(notes=[f"{trial.layout!r} was not tried on {names}, as {why}"], was_tried=False)
