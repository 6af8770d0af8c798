"""`%%c10_trace`, which `%load_ext layout` gives a notebook."""

from __future__ import annotations

import itertools
import linecache
import traceback
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic_arguments import MagicArgumentParser

from layout import abi
from layout.api.recording.instrument import Script
from layout.api.recording.recorder import Recorder
from layout.errors import LayoutError
from layout.timeline.steps import MAX_STEPS, Replay

_cells = itertools.count(1)


def register(shell: Any) -> None:
    parser = MagicArgumentParser("%%c10_trace")
    parser.add_argument("--max-steps", type=int, default=MAX_STEPS)
    parser.add_argument("--torch")
    parser.add_argument("--real-addresses", action="store_true")

    def c10_trace(line: str, cell: str) -> Replay:
        """Run the cell among the notebook's variables, and replay what it did to its tensors.

        Takes --max-steps N, --torch RELEASE and --real-addresses, as `c10-layout trace` does.
        """
        options = parser.parse_argstring(line)
        filename, source = f"<traced cell {next(_cells)}>", shell.transform_cell(cell)
        # Tracebacks and `inspect.getsource` look here.
        linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
        try:
            script = Script(source, filename)
            recorder = Recorder(script, options.max_steps, options.real_addresses)
            release = abi.release(options.torch)
            return recorder.run("A cell", release, shell.user_ns, shell.user_ns_hidden)
        except SyntaxError as error:
            raise UsageError("".join(traceback.format_exception_only(error)).rstrip()) from None
        except (LayoutError, ValueError) as error:
            raise UsageError(str(error)) from None

    shell.register_magic_function(c10_trace, "cell")
