"""Join the page's JavaScript modules into one script, since a single file can import nothing."""

from __future__ import annotations

import re
from collections.abc import Callable

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=(?:const|function) (\w+))", re.MULTILINE)
_DOC_COMMENT = re.compile(r"^ */\*\*(?:(?!\*/).)*\*/\n", re.MULTILINE | re.DOTALL)


def bundle(entry: str, source_of: Callable[[str], str]) -> str:
    """Join module `entry` and all that it imports into one script.

    Each module becomes a function that returns its exports, and comes after the modules it uses.
    """
    joined: dict[str, str] = {}

    def add(name: str) -> None:
        source = _DOC_COMMENT.sub("", source_of(f"{name}.js"))
        for _, used in _IMPORT.findall(source):
            if used not in joined:
                add(used)
        body = _EXPORT.sub("", _IMPORT.sub(r"const \1 = modules.\2;", source))
        exports = ", ".join(_EXPORT.findall(source))
        joined[name] = f"modules.{name} = (() => {{\n{body}return {{ {exports} }};\n}})();"

    add(entry)
    return "\n".join(['(() => {\n"use strict";\nconst modules = {};', *joined.values(), "})();"])
