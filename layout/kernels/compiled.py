"""Make sure that a function under torch.compile runs compiled in every layout.

Each layout may be compiled anew. After eight, torch would give up and run the function eagerly.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_NO_LIMIT = 1 << 20
_LIMITS = (
    *("recompile_limit", "accumulated_recompile_limit"),
    *("cache_size_limit", "accumulated_cache_size_limit"),  # Their older names.
)


@contextmanager
def without_limit() -> Iterator[None]:
    if (dynamo := _dynamo()) is None:
        yield
        return
    known = [name for name in _LIMITS if hasattr(dynamo.config, name)]
    with dynamo.config.patch(dict.fromkeys(known[:2], _NO_LIMIT)):
        yield


def count() -> int:
    """How many graphs torch.compile has made in this process."""
    return int(dynamo.utils.counters["stats"]["unique_graphs"]) if (dynamo := _dynamo()) else 0


def forget() -> None:
    """Drop what has been compiled, and with it the memory of any limit that was reached."""
    if dynamo := _dynamo():
        getattr(dynamo, "reset_code_caches", dynamo.reset)()


def _dynamo() -> Any:
    """It takes seconds to import, and whoever has called torch.compile has done that."""
    return sys.modules.get("torch._dynamo")
