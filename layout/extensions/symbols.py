"""What a mangled name tells: whose it is, how it reads, and which `std::string` it takes."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import pydemumble

NEW_STRING, OLD_STRING = "cxx11", "pre-cxx11"

_OPENING = r"_Z(?:T[VTISHW]|GV|T[hv][n\d_]+|Z)*N?[rVKRO]*"
_STABLE = r"aoti_torch_|torch_"
_TORCHS = re.compile(
    rf"{_OPENING}(?:3c10|2at|5torch|6caffe2|4c10d|\d+TH[CMP]"
    rf"|8pybind116detail11type_casterIN(?:3c10|2at))|{_STABLE}|THC?P|FLAGS_(?:caffe2|torch)_|\?"
)
_STRING_SPELLINGS = re.compile(
    r"std::(?:__cxx11::)?basic_string<char, std::char_traits<char>, std::allocator<char> ?>"
)
_LONGEST, _MOST_GROWTH = 4096, 10**6


def is_torchs(symbol: str) -> bool:
    """Whether it is in one of torch's namespaces. On Windows its DLL tells, so any name may be."""
    return _TORCHS.match(symbol) is not None


def is_stable(symbol: str) -> bool:
    """Whether it is of the C interface, which hides every struct."""
    return re.match(_STABLE, symbol) is not None


@lru_cache(maxsize=4096)
def demangled(symbol: str) -> str:
    """The C++ declaration. A name that is not mangled, or not properly, stays as it is."""
    # Each part may repeat earlier ones, so a short name can stand for gigabytes.
    growth = math.prod(Counter(re.findall(r"S[\dA-Z]{0,3}_", symbol[:_LONGEST])).values())
    if len(symbol) > _LONGEST or growth > _MOST_GROWTH or not symbol.isascii():
        return symbol
    text = str(pydemumble.demangle(symbol) or symbol)
    return _STRING_SPELLINGS.sub("std::string", text).replace(" >", ">")


def short_name(symbol: str) -> str:
    """`c10::Device::str`: the name without its parameters, return type or template arguments."""
    name = demangled(symbol).replace("[abi:cxx11]", "").replace("(anonymous namespace)::", "")
    while (shorter := re.sub(r"(?<!operator)(?<!operator<)<[^<>]*>", "", name)) != name:
        name = shorter
    name = re.split(r"(?<!operator)\(", name)[0]
    if " for " in name:  # As in `vtable for c10::TensorImpl`.
        return name
    return re.split(r"(?<!operator) ", name)[-1].lstrip("*&") or symbol


def string_abi(symbols: Iterable[str]) -> str | None:
    """The `std::string` of libstdc++ that these names show, if they show one."""
    symbols = list(symbols)
    if any("St7__cxx11" in each or "B5cxx11" in each for each in symbols):
        return NEW_STRING
    old = (demangled(each) for each in symbols if "Ss" in each)  # It may be part of a word.
    return OLD_STRING if any("std::string" in each for each in old) else None


def without_abi(symbol: str) -> str:
    """The declaration as its source has it, which is the same under both string ABIs."""
    return demangled(symbol).replace("[abi:cxx11]", "").replace("__cxx11::", "")


def stems(symbol: str) -> list[str]:
    """How the overloads of this function start, const or not, and under either string ABI."""
    opening = re.match(_OPENING, symbol)
    if opening is None:  # Microsoft's mangling has the whole name first.
        return ["".join(symbol.partition("@@")[:2])]
    end = opening.end()
    while length := re.match(r"\d{1,4}", symbol[end : end + 4]):
        end += length.end() + int(length[0])
    is_operator = symbol[end : end + 1].islower()
    stem = symbol[: end + 2 if is_operator else end]
    return sorted({re.sub("^_ZNK?", start, stem) for start in ("_ZN", "_ZNK")})
