"""Run a student's function on each case, smallest first, and describe the first mistake."""

from __future__ import annotations

import runpy
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from layout.exercises import answers, resizing
from layout.exercises.answers import Case, Mistake

_CHECKS = answers.CHECKS | resizing.CHECKS


def first_mistake(work: Path, name: str, cases: Iterable[Case]) -> str | None:
    if not work.is_file():
        return f"There is no {work.name} here. `c10-layout exercise {work.stem}` writes it."
    try:
        function = runpy.run_path(str(work)).get(name)
    except Exception as error:
        return f"{work.name} does not run: it {_raised(error, work)}"
    if not callable(function):
        return f"{work.name} has no function called {name}."
    for case in sorted(set(cases), key=_size):
        check = _CHECKS[name](*case)
        try:
            check.run(function)
        except NotImplementedError:
            return f"{name} is not written yet. Its place is in {work.name}."
        except Mistake as mistake:
            yours = str(mistake)
        except Exception as error:
            yours = _raised(error, work)
        else:
            continue
        lines = [f"{name} is wrong. The smallest case that shows it:", "", f"    {check.call}", ""]
        return "\n".join([*lines, f"Yours {yours}", f"The model {check.explanation()}"])
    return None


def _size(case: Case) -> tuple[Any, ...]:
    """Fewer numbers make a smaller case, and then smaller ones."""
    numbers = [n for part in case for n in (part if isinstance(part, tuple) else [part])]
    return len(numbers), sum(map(abs, numbers)), repr(case)


def _raised(error: Exception, work: Path) -> str:
    """The error, with the student's line that led to it."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(work)]
    place = f" at line {frames[-1].lineno} of {work.name}, `{frames[-1].line}`" if frames else ""
    return f"raises {type(error).__name__}{place}: {error}"
