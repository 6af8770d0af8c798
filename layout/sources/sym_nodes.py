"""Read the expression and the hint of one of this torch's symbolic numbers.

Both are in a Python object, torch's SymNode. Its own methods may add a guard or fill a cache, so
only its attributes are read.
"""

from __future__ import annotations

import ctypes
import re
import sys
from typing import Any

from layout.decode.snapshot import Symbolic
from layout.decode.source import Source
from layout.errors import MemoryFault

_CLASSES = (
    ("torch.fx.experimental.sym_node", "SymNode"),
    ("torch.fx.experimental.symbolic_shapes", "SymNode"),
    ("torch.fx.experimental.symbolic_shapes", "PySymInt"),
)
"""Where releases have kept the classes of nodes."""
_WRAPPERS = ("PythonSymNodeImpl", "PythonSymIntNodeImpl")


def python_node(source: Source, address: int) -> Any:
    """Find the SymNode behind a C++ node, which the caller must keep alive. None if it has none.

    The C++ class adds one member to its base: a pointer to a holder, which starts with a pointer to
    the Python object. That is touched only after its type has been read safely, and is a node's.
    """
    found = (getattr(sys.modules.get(module), name, None) for module, name in _CLASSES)
    classes = {id(each) for each in found if each}
    try:
        if not (source.dynamic_type(source.word(address)) or "").endswith(_WRAPPERS):
            return None
        holder = source.word(address + source.release.struct("SymNodeImpl").size)
        node = source.word(holder)
        type_ = source.word(node + object.__basicsize__ - ctypes.sizeof(ctypes.py_object))
    except MemoryFault:
        return None
    return ctypes.cast(node, ctypes.py_object).value if type_ in classes else None


def symbolic(node: Any) -> Symbolic:
    expression = _expression(node)
    if expression is None:  # A jagged tensor's ragged size, or a constant from C++.
        return Symbolic(node.str())
    hint = vars(node).get("_hint")
    return Symbolic(str(expression), hint if type(hint) in (int, float, bool) else None)


def origins(node: Any) -> list[str]:
    """Say of each symbol in a node's expression which input it is from, and what range it has."""
    symbols = getattr(_expression(node), "free_symbols", ())
    notes = []
    for symbol in sorted(symbols, key=str):
        known = vars(node.shape_env)
        names = (source.name for source in known.get("var_to_sources", {}).get(symbol, ()))
        facts = [f"is {name() if callable(name) else name}" for name in list(names)[:1]]
        if bounds := known.get("var_to_range", {}).get(symbol):
            facts.append(re.sub("(int_)?oo", "inf", f"lies in [{bounds.lower}, {bounds.upper}]"))
        if facts:
            notes.append(f"{symbol} {', and '.join(facts)}")
    return notes


def _expression(node: Any) -> Any:
    """Give a node's sympy expression, with what guards have since settled about its symbols."""
    inside = getattr(node, "__dict__", {})
    expression: Any = inside.get("_expr", inside.get("expr"))
    settled = getattr(inside.get("shape_env"), "replacements", {})
    for _ in settled:  # One replacement may lead to another.
        if settled.keys().isdisjoint(getattr(expression, "free_symbols", ())):
            break
        expression = expression.xreplace(settled).expand()
    return expression
