"""Lessons. Each is an ordinary script on the public API, and its narration is what it prints."""

from __future__ import annotations

import dataclasses
from pathlib import Path

from layout import abi
from layout.abi import ReleaseLike
from layout.errors import unknown_name
from layout.timeline.steps import Replay
from layout.tracing.recording import Options
from layout.tracing.script.in_process import recorded
from layout.tracing.script.statements import SourceFile

LESSONS = {
    "strides": "a view is a new way to read the same storage, and when `view` must fail",
    "contiguous": "the flags, dimensions of size 1, and when channels-last is ambiguous",
    "aliasing": "which tensors see a write: views, detach, clone, overlap and versions",
    "resize": "five dimensions fit inline, and the four ways past that",
    "symint": "one word that is an integer or a pointer",
    "storage": "sharing and freeing, and a cached flag that goes stale",
    "symbolic": "ExtraMeta appears only when it is needed",
    "dispatch": "the fast path that skips the vtable, and the bits that guard it",
    "history": "how TensorImpl shrank, and what breaks in code built for the wrong release",
}
_TOLD_IN_PICTURES = ("strides", "contiguous", "aliasing")
"""The others are about the bytes, and open on those."""


def lesson(name: str, release: ReleaseLike = None, *, real_addresses: bool = False) -> Replay:
    """Run a lesson on one release, and give its replay."""
    path = script_of(name)
    script = SourceFile(str(path), path.read_text(encoding="utf-8").splitlines(keepends=True))
    options = Options(abi.release(release), real_addresses=real_addresses)
    played = recorded(path, f"Lesson {path.stem}", options)
    bytes_first = path.stem not in _TOLD_IN_PICTURES
    return dataclasses.replace(
        played, sources={str(path): script.folded()}, bytes_first=bytes_first
    )


def script_of(name: str) -> Path:
    key = str(name).strip().lower()
    if key not in LESSONS:
        raise unknown_name("lesson", name, LESSONS)
    return Path(__file__).parent / "scripts" / f"{key}.py"
