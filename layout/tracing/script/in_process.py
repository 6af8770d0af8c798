"""Record a script that can be trusted with this process, as a lesson can."""

from __future__ import annotations

import contextlib
import linecache
import sys
from collections.abc import Iterator
from pathlib import Path

from layout.timeline.steps import Replay
from layout.tracing.endings import Stop
from layout.tracing.recorder import Recorder
from layout.tracing.recording import Options, Progress, assembled
from layout.tracing.script.output import Tee


def recorded(path: Path, title: str, options: Options) -> Replay:
    """Run a script here. What it prints becomes steps, and what it raises the replay's error."""
    file, output, pieces = str(path), Tee(None), list[Progress]()
    namespace = {"__name__": "__main__", "__file__": file}
    code = compile(path.read_bytes(), file, "exec", dont_inherit=True, optimize=0)
    linecache.cache.pop(file, None)
    with (
        contextlib.suppress(Stop, Exception),
        contextlib.redirect_stdout(output),
        _without_a_tracer(),
        Recorder(options, file, namespace, output, pieces.append),
    ):
        exec(code, namespace)
    return assembled(title, options, pieces)


@contextlib.contextmanager
def _without_a_tracer() -> Iterator[None]:
    """Set the caller's debugger aside. Before Python 3.12 we need its place."""
    tracer = sys.gettrace()
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(tracer)
