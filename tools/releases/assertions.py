"""Find the lines of torch's headers that can end up in an extension's assertion messages."""

import re
from collections.abc import Iterator, Mapping

from layout.extensions.tables import header_name

_NOT_CODE = re.compile(r"""//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""")
_DEFINITION = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)((?:.*\\\n)*.*)", re.MULTILINE)
_MACRO = re.compile(r"\b([A-Z_][A-Z\d_]{3,})\b(\s*\()?")


def places(headers: Mapping[str, str]) -> set[str]:
    """Each as `c10/core/TensorImpl.h:1338`."""
    code = {name: _blanked(_NOT_CODE, text.replace("\r", "")) for name, text in headers.items()}
    macros = _asserting_macros(code)
    return {
        f"{header_name(name)}:{line}"
        for name, text in code.items()
        for line in _lines(_blanked(_DEFINITION, text), macros)
    }


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """`text` without what matches, and with every line where it was."""
    return pattern.sub(lambda match: "\n" * match[0].count("\n"), text)


def _asserting_macros(code: Mapping[str, str]) -> set[str]:
    """TORCH_INTERNAL_ASSERT, and each macro that comes down to it."""
    uses = [
        (name, {used for used, _ in _MACRO.findall(body)})
        for text in code.values()
        for name, body in _DEFINITION.findall(text)
    ]
    macros = {"TORCH_INTERNAL_ASSERT"}
    while more := {name for name, used in uses if used & macros} - macros:
        macros |= more
    return macros


def _lines(text: str, macros: set[str]) -> Iterator[int]:
    """A macro that spans lines reports its first or its last, by compiler, so both count.

    So do those of any macro that has the assertion among its arguments.
    """
    if not any(macro in text for macro in macros):
        return
    for call in _MACRO.finditer(text):
        end = _closing(text, call.end()) if call[2] else call.end()
        if any(name in macros for name, _ in _MACRO.findall(text, call.start(), end)):
            yield from (text.count("\n", 0, at) + 1 for at in (call.start(), end))


def _closing(text: str, start: int) -> int:
    """Where the parenthesis closes that is open at `start`."""
    depth = 1
    for bracket in re.compile("[()]").finditer(text, start):
        depth += 1 if bracket[0] == "(" else -1
        if not depth:
            return bracket.start()
    return start
