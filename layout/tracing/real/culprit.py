"""Find the write that made a backward pass fail.

The node that failed still has what it saved. That tensor leads to a version counter, and the ledger
knows which operation raised the counter past the version that the node expected.
"""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Iterator
from typing import Any, NamedTuple

from layout.sources import this_torch
from layout.tracing.frames import locals_of
from layout.tracing.operators.listener import Forward, Listener
from layout.tracing.operators.operands import Operand
from layout.tracing.real.ledger import Bump, Ledger

_STALE = re.compile(
    r"modified by an in-?place operation.* is at version (\d+); expected version (\d+)", re.DOTALL
)
_ROOTS = ("t_outputs", "tensors", "outputs")
"""What `torch.autograd.backward` and `grad` call the tensors that a pass starts from."""


class Stale(NamedTuple):
    """A saved tensor that has changed since."""

    version: int
    """The one that it was saved at."""
    saved_by: Forward | None = None
    tensor: Operand | None = None
    """None if it could not be found."""
    write: Bump | None = None


def stale_tensor(error: BaseException, listener: Listener | None, ledger: Ledger) -> Stale | None:
    """Find the saved tensor that a backward pass failed over. None for any other error."""
    if not (found := _STALE.search(str(error))):
        return None
    now, expected = map(int, found.groups())
    if not (listener and listener.nodes.last):
        return Stale(expected)
    number = listener.nodes.last.number
    forward = listener.forward_of(number)
    node = next((each for each in _nodes(error) if _number(each) == number), None)
    suspects = []
    for tensor in _stale_in(node, now, expected) if node else ():
        operand = listener.operands.read(*this_torch.addresses([tensor]))
        write = ledger.bump_past(operand.counter, expected, forward.serial) if forward else None
        if listener.operands.version(operand) == now:
            suspects.append(Stale(expected, forward, operand, write))
    # Of a list that was saved whole, the others may have reached that version before.
    if written := [each for each in suspects if each.write]:
        return written[0]
    return suspects[0] if len(suspects) == 1 else Stale(expected, forward)


def _nodes(error: BaseException) -> Iterator[Any]:
    """Every node of the graphs that were being run when an error came."""
    torch, waiting = sys.modules["torch"], []
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if str(frame.f_globals.get("__name__")).startswith("torch.autograd"):
            for roots in map(locals_of(frame).get, _ROOTS):
                for root in roots if isinstance(roots, list | tuple) else [roots]:
                    with torch._C.DisableTorchFunction():
                        waiting.append(getattr(root, "grad_fn", getattr(root, "node", None)))
    seen = set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            yield node
            waiting += (following for following, _ in node.next_functions)


def _number(node: Any) -> int | None:
    return node._sequence_nr() if hasattr(node, "_sequence_nr") else None


def _stale_in(node: Any, now: int, expected: int) -> Iterator[Any]:
    """What the node saved under a name that gives the very error. No hook of the user's is run."""
    is_custom = isinstance(node, sys.modules["torch"].autograd.function.BackwardCFunction)
    for raw in (name for name in dir(node) if name.startswith("_raw_saved_")):
        saved = getattr(node, raw)
        saved = [each for each in (saved if isinstance(saved, tuple) else [saved]) if each]
        if all(hasattr(each, "data") and not each.unpack_hook for each in saved):
            try:
                getattr(node, "saved_tensors" if is_custom else raw.removeprefix("_raw"))
            except RuntimeError as error:
                found = _STALE.search(str(error))
                if found and found.groups() == (str(now), str(expected)):
                    yield from filter(this_torch.is_tensor, (each.data for each in saved))
