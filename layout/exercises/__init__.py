"""Exercises, in which a student writes a piece of the model, and pytest grades it.

`sheets/` has what the student gets: a stub, and tests that list the cases. Those call `grade`,
which asks the model for each answer. So no solution is installed.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from layout.errors import unknown_name

EXERCISES = {
    "strides": "contiguous strides, and an element's offset",
    "contiguous": "is_contiguous, with sizes of 1 and 0",
    "view": "the strides of a view, or that there is none",
    "resize": "the four slow cases, with malloc and memmove on the checked heap",
    "symint": "packing and unpacking the tagged pointer, and promotion",
}


def hand_out(name: str, folder: Path) -> Iterator[tuple[Path, bool]]:
    """Write a stub and its tests. Gives each path, and whether it was new. No file is replaced."""
    key = name.strip().lower().removesuffix(".py")
    if key not in EXERCISES:
        raise unknown_name("exercise", name, EXERCISES)
    for file_name in (f"{key}.py", f"test_{key}.py"):
        text = (Path(__file__).parent / "sheets" / file_name).read_text("utf-8")
        yield folder / file_name, _create(folder / file_name, text)


def grade(work: Path, function: str, cases: Iterable[tuple[Any, ...]]) -> None:
    """Fail the running test if `function`, in the file `work`, differs from the model on a case."""
    import pytest

    from layout.exercises.grading import first_mistake

    if mistake := first_mistake(work, function, cases):
        pytest.fail(mistake, pytrace=False)


def _create(path: Path, text: str) -> bool:
    try:
        file = path.open("x", encoding="utf-8")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(text)
    except OSError:
        path.unlink()  # The next try would take half a file for the student's work.
        raise
    return True
