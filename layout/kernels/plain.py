"""The plain run: make it, and see that it is fit to compare the others with."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from layout.kernels import diagnosis
from layout.kernels.baseline import Baseline
from layout.kernels.calls import Call
from layout.kernels.findings import crash_headline, details
from layout.kernels.layouts import AS_GIVEN, CONTIGUOUS, Skipped
from layout.kernels.outcomes import Key, Outcome, Setup, is_gradient, name_of
from layout.kernels.report import Finding, indented
from layout.kernels.slots import Slot
from layout.kernels.tolerance import Tolerance, are_equal

__tracebackhide__ = True

_Function = Callable[..., Any]

_LARGE = 1 << 19  # Elements.


def settle(
    call: Call, tolerance: Tolerance, reference: _Function | None, skipped: Skipped
) -> tuple[Baseline, Finding | None]:
    """The plain run, and why it is unfit, if it is. Raises what the kernel raises in it.

    It is on contiguous tensors, unless the kernel works only in the example's own layout.
    """
    for slot in call.inputs:
        if (slot.argument, CONTIGUOUS) in skipped:
            slot.home = slot.given
    call.runner.has_large_tensors = any(slot.plain.end >= _LARGE for slot in call.inputs)
    call.runner.warm_up(lambda: call.run(Setup()))
    baseline, unfit = attempt(call, tolerance, reference, even_when(call))
    if (unfit or baseline.outcome.forward_error) and any(s.home != s.given for s in call.inputs):
        for slot in call.inputs:
            slot.home = slot.given
        second, second_unfit = attempt(call, tolerance, reference, even_when(call))
        if not unfit or not (second_unfit or second.outcome.forward_error):
            baseline, unfit = second, second_unfit
    if (error := baseline.outcome.forward_error) and not unfit:
        raise error
    return baseline, unfit


def layout_of(call: Call) -> str:
    return CONTIGUOUS if all(slot.home == slot.plain for slot in call.slots) else AS_GIVEN


def even_when(call: Call) -> str:
    is_contiguous = layout_of(call) == CONTIGUOUS
    return "even on contiguous tensors" if is_contiguous else "even in the example's layout"


def finding(call: Call, text: str, lines: list[str], blamed: Key | None = None) -> Finding:
    """A failure of the plain run. It names an argument if `blamed` is one."""
    if isinstance(blamed, Slot):
        return Finding(blamed.argument, layout_of(call), indented(text, lines), tensor=blamed.name)
    return Finding(None, layout_of(call), indented(text, lines))


def crash_finding(call: Call, outcome: Outcome, when: str) -> Finding | None:
    if (crash := outcome.crash) is None:
        return None
    where = crash.fault.where if crash.fault else ""
    blamed = next((slot for slot in call.slots if name_of(slot) in where), None)
    headline = crash_headline(outcome.culprit, crash, f", {when}")
    return finding(call, headline, list(crash.details), blamed)


def memory_findings(call: Call, outcome: Outcome, when: str) -> dict[str, Finding]:
    """What the run wrote and should not have, by what it wrote to."""
    found = {
        name_of(key): finding(call, f"the kernel writes outside {name_of(key)}, {when}", [how], key)
        for key, how in outcome.strays.items()
    }
    for name, trespass in outcome.trespasses.items():
        found[name] = finding(call, trespass.text, [], trespass.slot)
    return found


def unsteadiness(baseline: Baseline, when: str) -> Finding | None:
    """The result must not change from run to run, nor with what lies in memory around it."""
    call = baseline.call
    other = call.run(replace(baseline.setup, decoys=call.slots, blank=0))
    if other.crash and not baseline.outcome.crash:
        return crash_finding(call, other, f"{when}, when it is called again")
    lines = details(baseline.disagreements(other, baseline.outcome))
    if not lines or other.forward_error:
        return None
    cause = diagnosis.dependence(baseline, baseline.setup)
    if cause is None or cause.text == diagnosis.UNSTEADY:
        text = f"{diagnosis.UNSTEADY}, {when} and from one seed, so no layout can be judged"
        return finding(call, text, lines)
    lines = [f"with other bytes there, {line}" for line in lines]
    blamed = next((slot for slot in call.slots if slot.name == cause.tensor), None)
    return finding(call, f"{cause.text}, {when}", lines, blamed)


def attempt(
    call: Call, tolerance: Tolerance, reference: _Function | None, when: str
) -> tuple[Baseline, Finding | None]:
    """A plain run, and why it is unfit, if it is. `when` describes the run in a finding."""
    baseline = Baseline(call, tolerance)
    if "not resizable" in str(baseline.outcome.error):
        call.fix_resized()
        baseline = Baseline(call, tolerance)
    if baseline.outcome.forward_error:
        return baseline, crash_finding(call, baseline.outcome, when)
    if answered := list(_already_answered(baseline)):
        for slot, values in answered:
            slot.values = values
        baseline = Baseline(call, tolerance)
    unfit = unsteadiness(baseline, when)
    if reference is not None and not unfit and (wrong := _against(reference, baseline)):
        text = f"the kernel gives a wrong result, {when}: it differs from the reference"
        unfit = finding(call, text, details(wrong))
    return baseline, unfit


def _already_answered(baseline: Baseline) -> Iterator[tuple[Slot, Any]]:
    """The outputs that hold the answer before the call, each with other values to start from.

    An earlier call leaves `out` so, and a kernel that then skips its write would pass.
    """
    outcome = baseline.outcome
    returned = [outcome.values[key] for key in outcome.results]
    shows_nothing = not outcome.changed and not any(map(torch.is_tensor, returned))
    for slot in baseline.call.inputs:
        is_returned = any(torch.is_tensor(x) and are_equal(x, slot.values) for x in returned)
        is_suspect = is_returned or slot in outcome.written or slot.name.startswith("out")
        if slot in baseline.call.members and slot not in outcome.written:
            continue
        if slot not in outcome.changed and (is_suspect or shows_nothing):
            other = slot.scrambled()
            probe = baseline.call.run(Setup(values={slot: other}))
            if slot in probe.changed and not baseline.difference(probe.values[slot], slot.values):
                yield slot, other


def _against(reference: _Function, baseline: Baseline) -> dict[Key, str]:
    """Where the plain run differs from the reference."""
    ours, theirs = baseline.outcome, baseline.call.run(Setup(), reference).kept()
    if theirs.crash:
        raise RuntimeError(f"the reference cannot be run: {theirs.crash}")
    if theirs.forward_error:
        raise theirs.forward_error
    if ours.results == theirs.results:
        # The reference may leave alone an argument that the kernel works in.
        keys = [key for key in theirs.values if isinstance(key, str) or key in theirs.written]
        pairs = [(key, key) for key in keys if key in ours.values]
    elif len(_outputs(ours)) == len(_outputs(theirs)):
        pairs = list(zip(_outputs(ours), _outputs(theirs), strict=True))
    elif not (_outputs(ours) and _outputs(theirs)) and _has_empty_argument(baseline.call):
        return {}  # One of them works in place, and there is nothing to write.
    else:
        return baseline.disagreements(ours, theirs)
    found = {
        key: baseline.allows(key, ours.values[key], _cast(theirs.values[other], ours.values[key]))
        for key, other in pairs
    }
    if not ours.has_gradients and not ours.error:  # A backward pass that raises is a refusal.
        dropped = "is missing, as no result of the kernel requires grad"
        found |= dict.fromkeys(filter(is_gradient, theirs.values), dropped)
    if ours.has_gradients and not any(map(is_gradient, found)):
        baseline.notes.append(
            "the gradient had no reference, so it is only compared across layouts"
        )
    wrong = {key: text for key, text in found.items() if text}
    return wrong and baseline.without_ties(wrong, {key: theirs.values[its] for key, its in pairs})


def _has_empty_argument(call: Call) -> bool:
    return any(not tensor.numel() for tensor in call.fixed.values())


def _outputs(outcome: Outcome) -> list[Key]:
    """What it returned or, if that is nothing, the arguments that it wrote."""
    return [*outcome.results] or [key for key in outcome.values if key in outcome.written]


def _cast(expected: Any, actual: Any) -> Any:
    """A reference may work in a wider dtype, and on another device."""
    if not torch.is_tensor(expected) or not torch.is_tensor(actual):
        return expected
    kinds = [(each.is_floating_point(), each.is_complex()) for each in (expected, actual)]
    return expected.to(actual if kinds[0] == kinds[1] and any(kinds[0]) else actual.device)
