"""Keep `torch.compile` and a recorder out of each other's way.

While a compiled function runs, torch is offered each Python frame that starts, even a callback's.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])
_CALLBACKS: set[CodeType] = set()
_unjoined_lists = {"torch._dynamo.skipfiles", "torch._dynamo.trace_rules"}


def never_compiled(function: _Function) -> _Function:
    """Mark a callback, for `hide_callbacks`."""
    _CALLBACKS.add(function.__code__)
    return function


def hide_callbacks() -> None:
    """Have torch leave the marked functions alone and, from 2.7 on, all that they call."""
    api = _api()
    for code in _CALLBACKS if api else ():
        if hasattr(api, "set_code_exec_strategy"):
            _unjoined_lists.clear()
            skip = api._FrameAction.SKIP
            api.set_code_exec_strategy(code, api._FrameExecStrategy(skip, skip))
        else:
            api.skip_code(code)


@never_compiled
def hide_package() -> None:
    """Before 2.7, list this package among those that torch never compiles, once it has a list."""
    for name in tuple(_unjoined_lists):
        if hasattr(sys.modules.get(name), "add"):
            _unjoined_lists.remove(name)
            sys.modules[name].add("layout")


def _api() -> Any:
    return getattr(getattr(sys.modules["torch"]._C, "_dynamo", None), "eval_frame", None)


def is_rewritten(code: CodeType) -> bool:
    """Whether torch has made this code to run in the place of a function's own."""
    names = (code.co_name, *code.co_names)
    return any(name.startswith(("__compiled_fn", "__resume_at", "torch_dynamo_")) for name in names)
