"""The step for a statement that torch refused."""

from __future__ import annotations

from collections.abc import Sequence

from layout.decode.snapshot import TensorSnapshot
from layout.timeline.copies import Place
from layout.timeline.steps import Step
from layout.timeline.tensors import Name
from layout.tracing.narration.names import Names
from layout.tracing.operators.operands import Operand
from layout.tracing.places import line_from
from layout.tracing.real import failures
from layout.tracing.real.culprit import Stale, stale_tensor
from layout.tracing.real.witness import RealWitness
from layout.tracing.script.follower import Pause


def explained(
    pause: Pause, real: RealWitness, names: Names, mentioned: Sequence[Name]
) -> tuple[Step, list[Name]] | None:
    """The step for an error about layout, and the names that it is about. Else None."""
    error, (file, line), steps = pause.value, pause.statement.place, real.steps
    attempt, real.attempt, culprit = real.attempt, None, None
    if not failures.is_about_layout(error):
        return None
    if stale := stale_tensor(error, steps.listener, steps.ledger):
        sharing = steps.names_sharing(stale.tensor.counter) if stale.tensor else []
        alike = [name for name in sharing if _is_alike(steps.snapshot(name), stale.tensor)]
        about = alike or sorted(sharing, key=lambda name: bool(_base(steps.snapshot(name))))
        is_itself = bool(alike)
        lines = _stale_lines(stale, about[0].path if about else "", is_itself, Place(file, line))
        culprit = stale.write.place if stale.write else None
    else:
        known = filter(None, map(names.named, mentioned))
        about = [*mentioned, *(base.key for view in known for base in names.names_of(view.base))]
        named = {name.path: tensor for name in about if (tensor := steps.snapshot(name))}
        is_direct = attempt and attempt.caller == id(pause.frame)
        texts = pause.statement.operands_of(attempt.operator) if attempt and is_direct else []
        lines = failures.explanation(error, named, attempt, texts)
    message = str(error).strip().splitlines()[0].partition(" Hint:")[0]
    text, why = f"raises {type(error).__name__}: {message}", "\n".join(lines)
    step = Step("call", line, text, why=why, file=file, culprit=culprit, stands_alone=True)
    return step, about


def _is_alike(named: TensorSnapshot | None, saved: Operand | None) -> bool:
    """Whether a named tensor has the very elements of a saved one.

    A node that saves its own result keeps another TensorImpl, over the same elements.
    """
    return bool(
        named and saved and (named.sizes, named.strides, named.storage_offset) == saved.view
    )


def _base(tensor: TensorSnapshot | None) -> int | None:
    return tensor.autograd.base if tensor and tensor.autograd else None


def _stale_lines(stale: Stale, name: str, is_itself: bool, here: Place) -> list[str]:
    """Say where a tensor was saved, and where it was then changed.

    `name` is that of a tensor that shares the saved one's version counter, if any has one.
    """
    saved_by, write = stale.saved_by, stale.write
    if not (saved_by and saved_by.place):
        saving = f"Autograd saved a tensor at version {stale.version}."
    else:
        what = name if is_itself else f"a view of {name}" if name else "a tensor"
        where = line_from(saved_by.place, here)
        saving = f"On {where}, {saved_by.operator} saved {what} at version {stale.version}."
    if not stale.tensor:
        return [saving, "It could not be found in the graph, so the write to it was not seen."]
    if not (write and write.place):
        return [saving, "The write that changed it was not seen."]
    layer = f" in {write.layer}" if write.layer else ""
    where = line_from(write.place, here)
    through = f", through {write.name}" if write.name not in ("", name) else ""
    changing = f"{write.operator}{layer} then changed {name or 'it'} in place{through}"
    return [saving, f"On {where}, {changing}."]
