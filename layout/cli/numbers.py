"""A 64-bit number, as people type it or paste it from a debugger."""

import re
import unicodedata

from layout.rules import words

_PASTED = re.compile(
    r"""(?: [^,]*[=:] )?                    # `$1 =`, or the address that x/gx prints
        \s* (?: \(.*\) )? \s*               # a cast, such as (long)
        (?P<number> [+-]?\s*(?: 0x[\da-f_`]+ | 0b[01_]+ | \d{1,3}(?:,\d{3})+ | \d[\d_]* ) )
        u?l{0,2} [\s},;]*""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


def parse_word(text: str) -> int:
    clean = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").strip()
    if held := re.findall(r"\b(?:data_|target_) = ([^,}]+)", clean):  # A SymInt, or an at::Tensor
        if len(held) > 1:
            raise ValueError(f"that holds {len(held)} words; give one at a time")
        clean = held[0]
    elif register := re.fullmatch(r"r\w+\s+(0x\w+)\s+-?\w+", clean):  # `info registers rdi`
        clean = register[1]
    match = _PASTED.fullmatch(clean) if len(clean) < 500 else None
    if not match:
        hint = "; start a hexadecimal one with 0x" if re.fullmatch(r"[\da-fA-F]+", clean) else ""
        raise ValueError(f"{text[:80]!r} is not one decimal or hexadecimal number{hint}")
    digits = re.sub(r"[\s_`,]", "", match["number"]).lower()
    if re.fullmatch(r"0\d{15}", digits):
        raise ValueError(f"{digits} could be decimal or hexadecimal; drop the zeros, or add 0x")
    value = int(digits, 0 if re.search("[xb]", digits) else 10)
    if not words.INT64_MIN <= value <= words.UINT64_MAX:
        raise ValueError(f"{match['number'][:80]} does not fit in 64 bits")
    return value
