"""Shapes as people write them: `2,3,4`, `2x3x4`, `(2, 3, 4)`, `torch.Size([2, 3, 4])`, `n=8,3`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from typing import Any

from layout.rules import arguments

_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_DIMENSION = re.compile(r"(?P<number>[+-]?\d[\d_]*)|(?P<name>[A-Za-z_]\w*)(?:[=:](?P<hint>\d+))?")


def parse_shape(text: str, symbol: Callable[[str, int | None], Any]) -> list[Any]:
    """The dimensions in `text`. Each name, with or without `=hint`, goes through `symbol`."""
    body = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").strip()
    if not body:
        raise ValueError("the shape is empty; a scalar's shape is written ()")
    body = re.sub(r"^(torch\.)?Size(?=\s*\()", "", body)
    while body and _BRACKETS.get(body[0]) == body[-1]:
        body = body[1:-1].strip()
    if "," in body and re.search(r"\b0[xX]\w", body):
        raise ValueError(f"the shape {text[:60]!r} looks hexadecimal; write its sizes in decimal")
    body = re.sub(r"\s*([=:])\s*", r"\1", body)
    body = re.sub(r"(?<=\d)\s*[xX]\s*(?=\w)|\s+[xX]\s+|\s*\N{MULTIPLICATION SIGN}\s*", ",", body)
    words = re.split(r"\s*,\s*|\s+", body.removesuffix(",").rstrip()) if body else []
    arguments.rank(len(words))
    matches = [_DIMENSION.fullmatch(word) for word in words]
    hints = {match["name"]: int(match["hint"]) for match in matches if match and match["hint"]}
    dimensions = []
    for word, match in zip(words, matches, strict=True):
        if not match or len(word) > 100:
            raise ValueError(
                f"{word[:40]!r} in the shape {text[:60]!r} is not a whole number or a symbol; "
                "write a shape as 2,3,4, or as n=8,3 with a symbolic dimension"
            )
        if match["name"] not in (None, *hints) and re.search(r".[xX]\d+$", word):
            raise ValueError(
                f"{word!r} could be one symbol or two dimensions; separate dimensions with commas, "
                f"or give the symbol a hint, as in {word}=8"
            )
        if match["name"]:
            hint = int(match["hint"]) if match["hint"] else hints.get(match["name"])
            dimensions.append(symbol(match["name"], hint))
        else:
            dimensions.append(int(match["number"].replace("_", "")))
    return dimensions
