"""`layout.replay`: run a script as Python would, and give the steps of what it did."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from layout import abi
from layout.abi import ReleaseLike
from layout.abi.folders import PathLike, typed_path
from layout.timeline.steps import MAX_STEPS, Replay
from layout.tracing.recording import Options
from layout.tracing.script.parent import Audience, traced


def replay(
    script: PathLike,
    release: ReleaseLike = None,
    *,
    args: Sequence[str] = (),
    max_steps: int = MAX_STEPS,
    stop: bool = False,
    only: str = "",
    real_addresses: bool = False,
) -> Replay:
    """Run the Python file `script` in a process of its own, and give the replay of what it did.

    It may use the installed torch, simulators, or both. A `Simulator()` that names no release gets
    `release`. What it prints becomes steps, and what it raises becomes the replay's `error`. After
    `max_steps` steps the recording ends, and with `stop` so does the script. `only` names the one
    function, file or package to record.
    """
    options = Options(abi.release(release), max_steps, stop, only, real_addresses=real_addresses)
    audience = Audience(sys.stderr, reads_replay=True, is_command=False)
    return traced(str(typed_path(script)), False, args, options, audience)
