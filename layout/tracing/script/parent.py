"""Trace a script in a process of its own, and put its replay together however that ends."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

from layout.timeline.steps import Replay, Step
from layout.tracing.places import is_ours
from layout.tracing.recording import Options, Progress, assembled
from layout.tracing.script.job import Folder, Job
from layout.tracing.script.output import as_step
from layout.tracing.script.relay import Relay
from layout.tracing.script.signals import Forwarder
from layout.tracing.script.sources import check_script

_POLL_SECONDS = 0.02
_KILLED = 128
_START = (
    "import sys; path = sys.path[:]; sys.path[:] = sys.argv[2:]; "
    "from layout.tracing.script.child import main; main(sys.argv[1], path)"
)


@dataclass(frozen=True)
class Audience:
    """Who is to see the script's output."""

    stream: TextIO
    reads_replay: bool
    """Whether they get its prints and its traceback in the replay anyway."""
    is_command: bool
    """Whether this process is there only to trace. A caller's own signals must still reach it."""


def traced(
    target: str, is_module: bool, arguments: Sequence[str], options: Options, audience: Audience
) -> Replay:
    if not is_module:
        check_script(Path(target))
    _check_names(Path.cwd() if is_module else Path(target).resolve().parent)
    encoding = audience.stream.encoding if audience.stream is sys.__stdout__ else "utf-8"
    job = Job(
        *(target, is_module, tuple(map(str, arguments)), options, not audience.reads_replay),
        encoding=encoding,
        import_path=() if audience.is_command else tuple(sys.path[1:]),
    )
    with TemporaryDirectory(prefix="c10-layout-", ignore_cleanup_errors=True) as name:
        folder = Folder(name)
        status, signals = _run(job, name, folder, audience)
        pieces = list(folder.read())
        title = target if is_module else Path(target).name
        replay = assembled(title, options, (piece for piece, _ in pieces))
        if not (replay.cut or options.summary or folder.released.exists()):
            replay = _with_last_words(replay, folder, pieces, encoding)
    for number in () if audience.is_command else signals:
        signal.raise_signal(number)
    error = replay.error
    if status < 0 and not error:
        error = f"The script was ended by {_signal_name(-status)}."
    elif status and not error:
        error = f"The script ended with status {status}."
    return replace(replay, error=error, status=status if status >= 0 else _KILLED - status)


def _run(job: Job, name: str, folder: Folder, audience: Audience) -> tuple[int, list[int]]:
    """Run the script to its end. Gives its status, and the signals that came meanwhile."""
    stream = audience.stream
    stream.flush()
    is_real = audience.is_command and stream in (sys.__stdout__, sys.__stderr__)
    with contextlib.ExitStack() as stack:
        output = stack.enter_context(folder.output.open("ab"))
        source = stack.enter_context(folder.output.open("rb", buffering=0))
        holds = audience.reads_replay and not job.options.summary
        relay = Relay(source, stream, job.encoding, holds)
        is_direct = is_real and job.options.summary
        if is_real and not is_direct and sys.platform != "win32":
            job = replace(job, own_stdout=os.dup(stream.fileno()))
            stack.callback(os.close, job.own_stdout or 0)
        folder.job.write_bytes(pickle.dumps(job))
        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        package = str(Path(__file__).parents[3])
        script = subprocess.Popen(
            [sys.executable, *flags, "-c", _START, name, *filter(None, sys.path), package],
            stdout=stream if is_direct else output,
            pass_fds=[job.own_stdout] if job.own_stdout else [],
        )
        stack.callback(script.wait)
        stack.callback(script.kill)  # It is still running only if an error is ending this call.
        forwarder = Forwarder(script, name)
        stack.enter_context(forwarder.standing_by(audience.is_command))
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                script.wait(_POLL_SECONDS)
            forwarder.forward()
            is_released = folder.released.exists()
            if is_released or (script.returncode is not None and job.options.summary):
                relay.release()
            relay.poll()
            if is_released:
                folder.relayed.touch()
            if script.returncode is not None:
                return script.returncode, forwarder.received


def _with_last_words(
    replay: Replay, folder: Folder, pieces: list[tuple[Progress, int]], encoding: str
) -> Replay:
    """Add what was printed after the last step: before a crash, at exit, or by a thread."""
    with folder.output.open("rb") as output:
        output.seek(pieces[-1][1] if pieces else 0)
        text = output.read().decode(encoding, "replace")
    last = Step("print", 0, as_step(text), statement=len(replay.steps))
    return replace(replay, steps=(*replay.steps, last)) if text else replay


def _check_names(folder: Path) -> None:
    for path in (folder / "layout.py", folder / "layout" / "__init__.py"):
        if path.is_file() and not is_ours(str(path)):
            raise ValueError(
                f"{path} has the name of c10-layout's own package, so the script could not "
                "import it while it is traced"
            )


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in list(signal.Signals) else f"signal {number}"
