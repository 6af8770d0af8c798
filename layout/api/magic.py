"""`%%c10_trace`, which `%load_ext layout` gives a notebook."""

from __future__ import annotations

import ast
import contextlib
import inspect
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic_arguments import MagicArgumentParser
from IPython.display import display

from layout import abi
from layout.errors import LayoutError
from layout.timeline.steps import MAX_STEPS, Replay
from layout.tracing.endings import Stop
from layout.tracing.recorder import Recorder
from layout.tracing.recording import Options, Progress, assembled
from layout.tracing.script.output import Tee
from layout.tracing.simulated.simulators import used_simulators

_CALL = "get_ipython().run_cell_magic('c10_trace', "
"""How IPython starts the line that it makes of such a cell."""


def register(shell: Any) -> None:
    def c10_trace(line: str, cell: str) -> Any:
        """Run the cell among the notebook's variables, and replay what it did to its tensors.

        Takes --max-steps N, --stop, --only NAME, --torch RELEASE and --real-addresses, as
        `c10-layout trace` does.
        """
        traced = _Cell(shell, _options(line), cell)
        return (
            traced.run_awaiting() if traced.code.co_flags & inspect.CO_COROUTINE else traced.run()
        )

    def await_if_needed(lines: list[str]) -> list[str]:
        """Put `await` before the call of a traced cell that awaits, since a magic cannot await."""
        if len(lines) == 1 and lines[0].startswith(_CALL):
            _, cell = ast.literal_eval(f"({lines[0].removeprefix(_CALL)}")
            if shell.should_run_async(cell, transformed_cell=shell.transform_cell(cell)):
                return [f"await {lines[0]}"]
        return lines

    shell.register_magic_function(c10_trace, "cell")
    shell.input_transformers_post.append(await_if_needed)


def _options(line: str) -> Options:
    parser = MagicArgumentParser("%%c10_trace")
    parser.add_argument("--max-steps", type=int, default=MAX_STEPS)
    parser.add_argument("--stop", action="store_true")
    parser.add_argument("--only", default="")
    parser.add_argument("--torch")
    parser.add_argument("--real-addresses", action="store_true")
    given = parser.parse_argstring(line)
    try:
        release = abi.release(given.torch)
        return Options(
            release, given.max_steps, given.stop, given.only, real_addresses=given.real_addresses
        )
    except (LayoutError, ValueError) as error:
        raise UsageError(str(error)) from None


class _Cell:
    """A notebook's cell, compiled and ready to run under a recorder."""

    def __init__(self, shell: Any, options: Options, cell: str) -> None:
        source = shell.transform_cell(cell)
        # Tracebacks and `inspect.getsource` find the cell under this name.
        self._file = shell.compile.cache(source, shell.execution_count, raw_code=cell)
        flags = shell.compile.flags | (ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if shell.autoawait else 0)
        self.code: CodeType = compile(source, self._file, "exec", flags, dont_inherit=True)
        self._shell, self._options, self._pieces = shell, options, list[Progress]()

    def run(self) -> Replay:
        with self._shown_if_it_fails() as recorder, recorder:
            exec(self.code, self._shell.user_ns)
        return self._replay()

    async def run_awaiting(self) -> Replay:
        with self._shown_if_it_fails() as recorder, recorder:
            await eval(self.code, self._shell.user_ns)
        return self._replay()

    @contextlib.contextmanager
    def _shown_if_it_fails(self) -> Iterator[Recorder]:
        """Give the cell's recorder. If the cell raises, display the replay, and raise again."""
        variables, output = self._shell.user_ns, Tee(sys.stdout)
        simulators = used_simulators(variables, self.code.co_names)
        send, hidden = self._pieces.append, self._shell.user_ns_hidden
        try:
            with contextlib.redirect_stdout(output):
                yield Recorder(
                    self._options, self._file, variables, output, send, hidden, simulators
                )
        except Stop:
            print("The cell was stopped at the limit on steps.", file=sys.stderr)
        except BaseException:
            display(self._replay())
            raise

    def _replay(self) -> Replay:
        return assembled("A cell", self._options, self._pieces)
