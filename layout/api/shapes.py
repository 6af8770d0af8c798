"""Shapes as people write them: `2,3,4`, `2x3x4`, `(2, 3, 4)`, `torch.Size([2, 3, 4])`, `n=8,3`.

What could be read in two ways is refused, with a message that gives both readings.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from typing import Any

from layout.rules import arguments

_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_LONGEST_WORD = 100
_DIMENSION = re.compile(r"(?P<number>[+-]?\d[\d_]*)|(?P<name>[A-Za-z_]\w*)(?:[=:](?P<hint>\d+))?")
_TIMES = re.compile(r"(?<=\d) ?[xX] ?(?=\w)| [xX] |\N{MULTIPLICATION SIGN}")

_CAPITALS, _LETTER = r"(?:[A-Z][A-Z\d_]*|\d+)", r"(?:[A-WYZa-wyz]|\d+)"
_SURELY_SEVERAL = re.compile(rf"{_CAPITALS}(?:(x){_CAPITALS})+|{_LETTER}(?:([xX]){_LETTER}){{2,}}")
"""Words in which an x can only be a times sign: `BxCxHxW`, `Nx3` and `bxcxhxw`."""
_PERHAPS_SEVERAL = re.compile(r"^.[xX].$|.x[A-Z]|[a-z]{3}x[a-z]{3}|.x.+x.")
"""Words such as `nxm` and `batchxseq`, unlike `max_len` and `pixels`."""

_THOUSANDS = re.compile(r"(?<![\w.])\d{1,3}(?:(?:,\d{3})+|(?: \d{3})+)(?!\d)")


def parse_shape(text: str, symbol: Callable[[str, int | None], Any]) -> list[Any]:
    """The dimensions in `text`. Each name, with or without `=hint`, goes through `symbol`."""
    body = _body(text)
    _refuse_ambiguous_numbers(text, body)
    words = re.split(r" ?, ?| ", _TIMES.sub(",", body).removesuffix(",").rstrip()) if body else []
    words = [piece for word in words for piece in _pieces(word)]
    arguments.rank(len(words))
    matches = [_match(word, text) for word in words]
    hints = {match["name"]: int(match["hint"]) for match in matches if match["hint"]}
    dimensions = []
    for match in matches:
        if name := match["name"]:
            if name not in hints:
                _refuse_ambiguous_name(name, has_commas="," in body)
            dimensions.append(
                symbol(name, int(match["hint"]) if match["hint"] else hints.get(name))
            )
        else:
            dimensions.append(int(match["number"].replace("_", "")))
    return dimensions


def _body(text: str) -> str:
    """The text in plain characters, without its brackets or needless spaces."""
    body = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    body = " ".join(body.split())
    if not body:
        raise ValueError("the shape is empty; a scalar's shape is written ()")
    body = re.sub(r"^(torch\.)?Size ?(?=\()", "", body)
    while body and _BRACKETS.get(body[0]) == body[-1]:
        body = body[1:-1].strip()
    return re.sub(r" ?([=:]) ?", r"\1", body)


def _pieces(word: str) -> list[str]:
    """Split a word such as `BxCxHxW` at its times signs. Any other word stays whole."""
    name = re.split("[=:]", word)[0]
    if len(word) <= _LONGEST_WORD and (match := _SURELY_SEVERAL.fullmatch(name)):
        return word.split("x") if match[1] else re.split("[xX]", word)
    return [word]


def _match(word: str, text: str) -> re.Match[str]:
    match = _DIMENSION.fullmatch(word)
    if not match or len(word) > _LONGEST_WORD or word == "None":
        raise ValueError(
            f"{word[:40]!r} in the shape {text[:60]!r} is not a whole number or a symbol; "
            "write a shape as 2,3,4, or as n=8,3 with a symbolic dimension"
        )
    return match


def _refuse_ambiguous_numbers(text: str, body: str) -> None:
    shape = f"the shape {text[:60]!r}"
    if re.search(r"\b0[xX]\w" if "," in body else r"^0[xX](0\d|\d*[a-fA-F][\da-fA-F]*$)", body):
        raise ValueError(f"{shape} looks hexadecimal; write its sizes in decimal")
    if re.search(r"\d[¹²³⁰⁴-⁹]", text):
        raise ValueError(f"{shape} has a power in it; write its sizes out")
    # 3,224,224 is three sizes. Only a leading 0, or another separator, suggests one number.
    has_other_separator = bool(re.search(r"\w \w", body) or _TIMES.search(body))
    for match in _THOUSANDS.finditer(body.replace("x", "*")):
        number = match[0]
        if re.search(r"[, ]0", number) or ("," in number and has_other_separator):
            groups = re.split("[, ]", number[:60])
            raise ValueError(
                f"{number[:60]} is ambiguous: it could be one number, or {len(groups)} dimensions. "
                f"Write {'_'.join(groups)} for the number, and separate dimensions with commas "
                "alone, with no leading zeros"
            )


def _refuse_ambiguous_name(name: str, has_commas: bool) -> None:
    if re.search(r".[xX]\d+$", name) or (not has_commas and _PERHAPS_SEVERAL.search(name)):
        raise ValueError(
            f"{name!r} could be one symbol or two dimensions; separate dimensions with commas, "
            f"or give the symbol a hint, as in {name}=8"
        )
