"""`layout.replay`: run a script as Python would, and give the steps of what it did."""

from __future__ import annotations

import contextlib
import sys
import traceback
import types
from collections.abc import Iterator, Sequence
from importlib.util import decode_source
from pathlib import Path

from layout import abi
from layout.abi import Release, ReleaseLike
from layout.abi.folders import PathLike, typed_path
from layout.api.recording.instrument import Script
from layout.api.recording.recorder import Recorder
from layout.timeline.steps import MAX_STEPS, Replay


def replay(
    script: PathLike,
    release: ReleaseLike = None,
    *,
    args: Sequence[str] = (),
    max_steps: int = MAX_STEPS,
    real_addresses: bool = False,
) -> Replay:
    """Run the Python file `script` as `__main__`, and give the replay of what it did.

    It may use the installed torch, simulators, or both. A `Simulator()` that names no release gets
    `release`. What it prints becomes steps, and what it raises becomes the replay's `error`. It is
    stopped after `max_steps` steps.
    """
    path = typed_path(script)
    return run(load(path), path.name, abi.release(release), args, max_steps, real_addresses)


def load(path: Path) -> Script:
    try:
        return Script(decode_source(path.read_bytes()), str(path))
    except (SyntaxError, ValueError) as error:
        if isinstance(error, SyntaxError) and error.text:
            shown = "".join(traceback.format_exception_only(error)).rstrip()
            raise ValueError(f"Python cannot compile {path}:\n{shown}") from None
        raise ValueError(f"{path} is not Python source in UTF-8: {error}") from None


def run(
    script: Script,
    title: str,
    release: Release,
    args: Sequence[str],
    max_steps: int,
    real_addresses: bool,
) -> Replay:
    recorder = Recorder(script, max_steps, real_addresses)
    with _as_main(script.filename, args) as module:
        return recorder.run(title, release, vars(module))


@contextlib.contextmanager
def _as_main(filename: str, args: Sequence[str]) -> Iterator[types.ModuleType]:
    module, saved = types.ModuleType("__main__"), (sys.argv, sys.path[:], sys.modules["__main__"])
    module.__file__ = filename
    sys.argv, sys.modules["__main__"] = [filename, *args], module
    sys.path.insert(0, str(Path(filename).resolve().parent))
    try:
        yield module
    finally:
        sys.argv, sys.path[:], sys.modules["__main__"] = saved
