"""Run a script as Python would, in a process that is the script's own."""

from __future__ import annotations

import builtins
import io
import os
import pickle
import runpy
import sys
import time
from functools import partial
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType

from layout.tracing.endings import Stop
from layout.tracing.places import is_ours
from layout.tracing.recorder import Recorder
from layout.tracing.script.job import Folder, Job
from layout.tracing.script.output import FileOutput, Output

_RELAY_SECONDS = 5.0


def main(folder_name: str, path: list[str]) -> None:
    """Run and record the job in a folder. `path` is what `sys.path` was as Python started."""
    folder, pid = Folder(folder_name), os.getpid()
    job: Job = pickle.loads(folder.job.read_bytes())
    file = "" if job.is_module else os.path.join(os.getcwd(), job.target)
    namespace = _become_main(job, file, path)
    output = Output() if job.options.summary else _taken_output(job, folder)
    recorder = Recorder(
        job.options,
        file,
        namespace,
        output,
        lambda progress: folder.write(progress, getattr(output, "taken", 0)),
    )
    try:
        if job.is_module:
            with recorder:
                runpy._run_module_as_main(job.target)  # type: ignore[attr-defined]
        else:
            with open(file, "rb") as source:
                code = compile(source.read(), file, "exec", dont_inherit=True)
            with recorder:
                exec(code, namespace)
    except Stop:
        return
    except BaseException:
        # Python itself must end the process, for only it knows which status to give.
        sys.excepthook = partial(_report, sys.excepthook, job.shows_traceback, pid)
        raise


def _become_main(job: Job, file: str, path: list[str]) -> dict[str, object]:
    """Set `__main__`, `sys.argv` and `sys.path` as `python` does, and give the script's globals."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(__builtins__=builtins)
    if sys.version_info < (3, 14):
        vars(module).update(__annotations__={})
    if file:
        loader = SourceFileLoader("__main__", file)
        vars(module).update(__file__=file, __cached__=None, __loader__=loader)
    if path[:1] == [""]:  # It is not, under -P or -I.
        path[0] = os.path.dirname(os.path.realpath(file)) if file else os.getcwd()
    sys.path[:] = [*path, *(entry for entry in job.import_path if entry not in path)]
    sys.argv = [job.target if file else "-m", *job.arguments]
    target = [job.target] if file else ["-m", job.target]
    sys.orig_argv = [*sys.orig_argv[: sys.orig_argv.index("-c")], *target, *job.arguments]
    return vars(module)


def _taken_output(job: Job, folder: Folder) -> FileOutput:
    def take_back() -> None:
        folder.released.touch()
        if job.own_stdout is None or identities != list(map(_identity, (1, job.own_stdout))):
            return  # The script has put one of the two descriptors to another use.
        deadline = time.monotonic() + _RELAY_SECONDS
        while not folder.relayed.exists():
            if time.monotonic() > deadline:
                return
            time.sleep(0.005)
        os.dup2(job.own_stdout, 1)
        os.close(job.own_stdout)

    if job.own_stdout is not None:
        os.set_inheritable(job.own_stdout, False)
        identities = list(map(_identity, (1, job.own_stdout)))
    if isinstance(sys.stdout, io.TextIOWrapper):  # A line that waits in a buffer dies in a crash.
        errors = "backslashreplace" if sys.stdout.errors == "strict" else sys.stdout.errors
        sys.stdout.reconfigure(line_buffering=True, encoding=job.encoding, errors=errors)
    return FileOutput(folder.output, job.encoding, take_back)


def _identity(descriptor: int) -> tuple[int, int] | None:
    try:
        status = os.fstat(descriptor)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _report(
    hook: object,
    is_wanted: bool,
    pid: int,
    kind: type[BaseException],
    error: BaseException,
    traceback: TracebackType | None,
) -> None:
    """Hand an uncaught error to the script's hook, without the frames that started the script."""
    sys.excepthook = hook  # type: ignore[assignment]
    while traceback and (
        is_ours(traceback.tb_frame.f_code.co_filename)
        or traceback.tb_frame.f_code.co_filename == "<string>"
    ):
        traceback = traceback.tb_next
    if is_wanted or hook is not sys.__excepthook__ or pid != os.getpid():
        sys.excepthook(kind, error.with_traceback(traceback), traceback)
