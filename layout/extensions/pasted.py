"""Pick the symbols, and the library that wanted them, out of a pasted error message."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Sequence

from layout.abi import platforms
from layout.abi.folders import PathLike, typed_path
from layout.errors import LayoutError
from layout.extensions import library_names, packages, symbols, tables

_SYMBOL = re.compile(
    r"(?<![\w?])(?:_?_Z[A-Z\d][\w$]+|\?[\w?$]+@[\w?@$<>]*@[\w?@$<>]+|_?aoti_torch_\w+)"
    r"|(?i:undefined symbol|symbol not found|entry point):? +['\"`]?((?!_?_Z)\w+)",
    re.ASCII,
)
_NEXT_LINE = re.compile(r"[ \r]*\n\s*([\w?@$]+)")
_REFUSED_FILE = re.compile(r"(?<!\S)(\S+): undefined symbol|dlopen\(([^,\n]{1,4096}),")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PROSE = re.compile(r"\w(Error|Exception): |DLL load failed|cannot open shared object")
_NO_SYMBOL = (
    "this error names no symbol. Give the package that failed, or run `c10-layout fits` alone "
    "to check every extension in this environment"
)


def symbols_and_targets(words: Sequence[PathLike]) -> tuple[list[str], list[PathLike]]:
    """The symbols to look up, and the files or packages to check.

    An error that is pasted without quotes arrives as many words. Of those only a library counts,
    although others may happen to name a folder or a package.
    """
    loose = [each for each in words if isinstance(each, str) and not _exists(each)]
    text = " ".join(loose)
    names = [*_symbols_in(text), *filter(_is_c_function, loose)]
    if not names:
        if _PROSE.search(text):
            raise LayoutError(_NO_SYMBOL)
        return [], list(words)
    refused = (each[1] or each[2] for each in _REFUSED_FILE.finditer(text))
    files = filter(_is_extension, dict.fromkeys([*words, *refused]))
    return list(dict.fromkeys(names)), list(files)


def from_log(output: bytes) -> str:
    """The output of a program that failed, as one word for `symbols_and_targets`."""
    is_wide = output.startswith(codecs.BOM_UTF16_LE)  # As PowerShell saves it.
    log = _COLOUR.sub("", output.decode("utf-16" if is_wide else "utf-8", "replace"))
    if not _symbols_in(log):
        raise LayoutError(_NO_SYMBOL)
    return log


def _exists(word: str) -> bool:
    return "\0" not in word and os.path.exists(os.path.expanduser(word))


def _is_extension(word: PathLike) -> bool:
    if not _exists(os.fspath(word)):
        return False
    path = typed_path(word)
    return packages.is_compiled(path) and not library_names.is_torchs(path.name)


def _is_c_function(word: str) -> bool:
    """Whether a bare word is one of torch's symbols. `torch_scatter` is a package."""
    if not word.startswith(("torch_", "THP")):
        return False
    return bool(tables.table(platforms.DEFAULT).homes(word))


def _symbols_in(text: str) -> list[str]:
    """The symbols in some text, where a terminal may have broken one across lines."""
    found = []
    for match in _SYMBOL.finditer(text):
        name, end = match[1] or match[0], match.end()
        longer = name
        while not _is_whole(longer) and (more := _NEXT_LINE.match(text, end)):
            longer, end = longer + more[1], more.end()
        found.append(longer if _is_whole(longer) else name)
    return found


def _is_whole(name: str) -> bool:
    return not name.startswith(("_Z", "__Z", "?")) or symbols.demangled(name) != name
