"""From the model's Python stack to the C++ method, the branch, and one sentence of why."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from layout.memory.events import Call, Frame
from layout.memory.frames import is_public

_OPERATORS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "mod": "%",
    "neg": "-",
    "iadd": "+=",
    "imul": "*=",
    "itruediv": "/=",
    "getitem": "[]",
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
}
_SPECIAL_MEMBERS = {
    "copy": "{0}::{0}(const {0}&)",
    "move": "{0}::{0}({0}&&)",
    "copy_from": "{0}::operator=(const {0}&)",
    "move_from": "{0}::operator=({0}&&)",
    **dict.fromkeys(("_destruct", "_destruct_members", "_delete"), "{0}::~{0}"),
    **dict.fromkeys(("_construct", "_create", "_default", "_of", "_from_node"), "{0}::{0}"),
}
_CPP_CLASSES = {
    "Counted": "intrusive_ptr",
    "Tensor": "Tensor",
    "TensorAccessors": "TensorImpl",
    "Storage": "StorageImpl",
}
"""Where the C++ class is not simply the struct that the method ran on."""

_TOO_GENERAL = ("Counted._add", "Counted._virtual")
"""Helpers that many methods share, so that the reason lies with the caller."""

_FALLBACKS = {
    "malloc": "A new block holds whatever was there before, which shows here as cd.",
    "realloc": "The bytes that fit move to a new block, and the old one is freed.",
    "free": "Its owner is done with it, so any pointer that still leads here now dangles.",
    "push": "A local variable needs no allocation: it takes room on the stack.",
    "pop": "The variable has gone out of scope, so its room on the stack is given back.",
    "virtual": "The object's own class decides, so the call goes through its vtable.",
    "call": "It only reads what is already there.",
    "line": "These are all the changes that the line makes, taken together.",
}


class Reason(NamedTuple):
    method: str
    branch: str
    why: str


def reason(op: str, stack: Sequence[Frame], call: Call | None) -> Reason:
    if call is None:
        return Reason("", "", "The script wrote to memory directly, so no method kept it in step.")
    stack = [
        Frame(call.name, call.doc, call.struct),
        *(f for f in stack if f.method not in _TOO_GENERAL),
    ]
    named = max(i for i, frame in enumerate(stack) if i == 0 or _is_cpp_method(frame))
    method = _cpp_name(stack[named])
    branch = next((f.method.rpartition(".")[2] for f in reversed(stack[named + 1 :]) if f.doc), "")
    doc = next((frame.doc for frame in reversed(stack) if frame.doc), "")
    if op == "line" and not call.file:
        doc = "Python has dropped the last handle, so the C++ destructor runs."
    elif op in ("push", "pop") or not doc:
        doc = _FALLBACKS.get(op, f"That is the work of {method}.")
    return Reason(method, branch.strip("_").replace("_", " "), _sentence(doc, op))


def _sentence(doc: str, op: str) -> str:
    """A docstring's first paragraph, unless a later line starts with `op` and a colon."""
    particular = re.search(rf"^\s*{op}: (.*)", doc, re.MULTILINE)
    return " ".join((particular[1] if particular else doc.partition("\n\n")[0]).split())


def _is_cpp_method(frame: Frame) -> bool:
    owner, _, name = frame.method.rpartition(".")
    return bool(owner) and (is_public(name) or name in _SPECIAL_MEMBERS)


def _cpp_name(frame: Frame) -> str:
    owner, _, name = frame.method.rpartition(".")
    if not owner:  # The destructor of a handle that was collected.
        return name.partition(",")[0]
    if owner in ("Simulator", "Heap"):
        return f"{'sim' if owner == 'Simulator' else 'sim.heap'}.{name}"
    owner = _CPP_CLASSES.get(owner, frame.struct or owner)
    if name in _SPECIAL_MEMBERS:
        return _SPECIAL_MEMBERS[name].format(owner)
    if dunder := re.fullmatch(r"__r?(\w+)__", name):
        return f"{owner}::operator{_OPERATORS.get(dunder[1], f' {dunder[1]}')}"
    return f"{owner}::{name}"
