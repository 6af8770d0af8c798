"""The changes between two releases that make compiled code misread, and a few words on them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache

from layout.abi import Release
from layout.abi.changes import Change, changes
from layout.abi.spelling import position, width

_EVERY_TENSOR = ("TensorImpl", "StorageImpl")
_IF_NAMED = {
    "Node": r"8autograd4Node|Node@autograd@",
    "AutogradMeta": r"12AutogradMeta(?!Interface)|AutogradMeta@",
}
"""Structs that only some extensions look inside, and how the symbols of those name them."""

_ENUMS = {
    "DispatchKey": "the dispatch keys moved",
    "BackendComponent": "the dispatch keys moved",
    "ScalarType": "the dtypes were renumbered",
    "DeviceType": "the device types were renumbered",
}
_COUNTERS = re.compile(r"(Start|End)Of|Undefined|NumOptions|COMPILE_TIME_MAX")
"""These follow the last real value of an enum, so they move whenever one is added."""
_BEST_KNOWN = ("numel_", "device_opt_", "refcount_", "combined_refcount_")


def structs_used(symbols: Iterable[str]) -> tuple[str, ...]:
    """The structs whose offsets are compiled into a library that needs these symbols."""
    text = "\n".join(symbols)
    return (*_EVERY_TENSOR, *(name for name, sign in _IF_NAMED.items() if re.search(sign, text)))


@cache
def misreadings(built: Release, run: Release, structs: tuple[str, ...]) -> tuple[str, ...]:
    """The most telling field that is no longer where it was, and each enum that is renumbered."""
    if built.name == run.name:
        return ()
    found = [change for struct in structs for change in changes(built, run, struct)]
    fields = [
        change
        for change in found
        if change.kind in ("moved", "resized", "removed", "reordered") and change.name
    ]
    enums = [
        _ENUMS[change.struct]
        for change in found
        if change.kind == "enum" and None not in (change.old, change.new)
        if not _COUNTERS.match(change.name or "")
    ]
    best = sorted(fields, key=_prominence)[:1]
    return (*map(_field_phrase, best), *dict.fromkeys(enums))


def _prominence(change: Change) -> int:
    is_known = change.struct == "TensorImpl" and change.name in _BEST_KNOWN
    return _BEST_KNOWN.index(change.name) if is_known else len(_BEST_KNOWN)


def _field_phrase(change: Change) -> str:
    name = change.name if change.struct == "TensorImpl" else f"{change.struct}'s {change.name}"
    if change.kind == "moved":
        return f"{name} moved from {position(change.old)} to {position(change.new)}"
    if change.kind == "resized":
        return f"{name} went from {width(change.old)} to {width(change.new)}"
    if change.kind == "removed":
        return f"this torch's {change.struct} has no {change.name}"
    return f"the parts of {name} changed places"
