"""Tell a project's custom operators from torch's own, by where each was registered."""

from __future__ import annotations

import os
import re
import sys
from functools import cache
from typing import Any

import torch

# These hold operators that the dispatcher does not know, or for which it has no true place.
_UNPLACED = ("aten", "prim", "debugprims", "_test")
# The parts of torch that register operators for whoever calls them.
_AGENTS = ("library.py", "_library/", "_custom_op")


def is_custom(func: Any) -> bool:
    is_operator = isinstance(func, torch._ops.OpOverload | torch._ops.OpOverloadPacket)
    return is_operator and not _is_torchs(func)


@cache
def _is_torchs(operator: Any) -> bool:
    if str(operator).partition(".")[0] in _UNPLACED:
        return True
    if isinstance(operator, torch._ops.OpOverloadPacket):
        return all(_is_torchs(getattr(operator, name)) for name in operator.overloads())
    place = _place_of(operator.name())
    package = os.path.dirname(torch.__file__).replace("\\", "/") + "/"
    if place.startswith(package):
        return not place.removeprefix(package).startswith(_AGENTS)
    sources = _place_of("quantized::add").partition("aten/src/")[0]  # Where torch was built.
    return place.startswith((f"{sources}aten/src/", f"{sources}torch/csrc/"))


def _place_of(name: str) -> str:
    """The file that defines an operator, or "". For a `custom_op`, that of its function."""
    definitions = getattr(sys.modules.get("torch._library.custom_ops"), "OPDEFS", {})
    if definition := definitions.get(name):
        module = sys.modules.get(getattr(definition._init_fn, "__module__", ""))
        place = getattr(module, "__file__", None) or ""
    else:
        found = re.search(r"^debug: registered at (.*):\d+$", torch._C._dispatch_dump(name), re.M)
        place = found[1] if found else ""
    return place.replace("\\", "/")
