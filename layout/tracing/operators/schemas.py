"""Which arguments an operator writes, by torch's own schemas."""

from __future__ import annotations

import sys
from functools import cache
from typing import NamedTuple

RESHAPING = frozenset(
    (
        *("as_strided_", "squeeze_", "unsqueeze_", "t_", "transpose_", "swapaxes_", "swapdims_"),
        *("resize_", "resize_as_", "set_", "set_data", "rename_", "_coalesced_", "record_stream"),
        *("detach_", "requires_grad_", "retain_grad"),
    )
)
"""Their schemas say that they write, but it is only metadata that they change."""
_SELECTIVE = frozenset(("tril_", "triu_", "fill_diagonal_"))
_SELECTORS = frozenset(("index", "indices", "mask"))


class Writes(NamedTuple):
    always: frozenset[int]
    """The positions that every overload writes."""
    if_returned: frozenset[int]
    """Those that only some do. An operator that writes one of these returns it."""
    is_selective: bool
    """Whether it may leave some elements of what it writes as they were."""
    returns: bool
    """Whether every overload returns something."""


@cache
def writes_of(name: bytes, count: int) -> Writes:
    """What an operator such as `aten::add_` writes, in its overloads of `count` arguments."""
    text = name.decode()
    known = sys.modules["torch"]._C._jit_get_schemas_for_operator(text)
    schemas = [schema for schema in known if len(schema.arguments) == count]
    overloads = [schema.arguments for schema in schemas]
    written = [
        frozenset(i for i, each in enumerate(arguments) if getattr(each.alias_info, "is_write", 0))
        for arguments in overloads
    ]
    always = frozenset.intersection(*written) if written else frozenset()
    names = {argument.name for arguments in overloads for argument in arguments}
    is_selective = text.removeprefix("aten::") in _SELECTIVE or not text.startswith("aten::")
    return Writes(
        always,
        frozenset().union(*written) - always,
        is_selective or bool(names & _SELECTORS),
        bool(schemas) and all(schema.returns for schema in schemas),
    )
