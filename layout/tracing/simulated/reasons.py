"""Tell which C++ method and branch took a step, and why, from the running methods' marks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from layout.memory.events import Call, Frame

_ALWAYS_TRUE = {
    "malloc": "A new block holds whatever was there before, which shows here as cd.",
    "realloc": "The bytes that fit move to a new block, and the old one is freed.",
    "free": "Its owner is done with it, so any pointer that still leads here now dangles.",
    "push": "A local variable needs no allocation: it takes room on the stack.",
    "pop": "The variable has gone out of scope, so its room on the stack is given back.",
    "virtual": "The object's own class decides, so the call goes through its vtable.",
    "call": "It changes no byte.",
    "line": "These are all the changes that the line makes, taken together.",
}


class Reason(NamedTuple):
    method: str
    branch: str
    why: str


def reason(op: str, stack: Sequence[Frame], call: Call | None) -> Reason:
    """Give the method, the branch and the sentence that explain a step.

    `op` is an event's, or else `call` or `line`, for a step that stands for a whole call.
    """
    if call is None:
        return Reason("", "", "The script wrote to memory directly, so no method kept it in step.")
    if not stack:
        return Reason(call.cpp, "", (not call.error and call.doc) or _ALWAYS_TRUE[op])
    method, *branches = stack[max(i for i, frame in enumerate(stack) if frame.cpp) :]
    reasons = {each: why for frame in (method, *branches) for each, why in frame.reasons}
    why = reasons.get(op) or _ALWAYS_TRUE.get(op, f"That is the work of {method.cpp}.")
    return Reason(method.cpp, next((f.branch for f in reversed(branches) if f.branch), ""), why)
