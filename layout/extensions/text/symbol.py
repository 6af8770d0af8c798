"""Say which releases have a symbol, and whether this torch does."""

from __future__ import annotations

from collections.abc import Iterator

from layout.abi import catalog
from layout.extensions import library_names, symbols
from layout.extensions.builds import Torch
from layout.extensions.lookup import Symbol
from layout.extensions.text import phrases
from layout.render.lines import Line
from layout.wording import joined


def symbol_lines(symbol: Symbol, torch: Torch) -> list[Line]:
    sentences = [_where(symbol), *_here(symbol, torch.on(symbol.platform))]
    return [[(symbol.demangled, "bold")], *([(f"  {each}", "")] for each in sentences)]


def _where(symbol: Symbol) -> str:
    """Which releases have a symbol, and under which ABI."""
    if not symbol.versions:
        if symbol.demangled == symbol.name and symbol.name.startswith(("_Z", "?")):
            return "this is not a whole mangled name; was it cut short?"
        if not symbols.is_torchs(symbol.name):
            return "this name is not in one of torch's namespaces"
        return f"no torch from {phrases.span(catalog.supported())} on PyPI has it"
    versions = phrases.patch_span(symbol.versions, symbol.platform)
    where = f"it is in {joined(symbol.libraries, 'or')} of torch {versions}"
    if not symbol.platform.startswith("linux"):
        return where
    if symbol.string_abi is None:
        return f"{where}, with either std::string ABI"
    wheels = phrases.on_pypi(symbol.releases, symbol.platform, symbol.string_abi)
    on_pypi = phrases.span(wheels, "and") or "none of them"
    return f"{where}, if built with the {symbol.string_abi} std::string (on PyPI: {on_pypi})"


def _here(symbol: Symbol, torch: Torch) -> Iterator[str]:
    """Whether this torch has it. If another build of the same release would, say which."""
    this = phrases.this_is(torch)
    is_of_this_release = torch.name in symbol.releases
    absent = [name for name in symbol.libraries if not torch.part(name)]
    accelerator = absent == list(symbol.libraries) and library_names.accelerator_among(absent)
    if torch.platform != symbol.platform:
        yield f"{this}, and this name is from {symbol.platform}"
    elif symbol.found_in:
        yield f"{this}, which has it in {symbol.found_in}"
        yield "so the error came from another torch, or from a library that does not link that one"
    elif is_of_this_release and accelerator:
        yield f"{this}, which lacks it: it is not a {accelerator} build"
        yield f"install a {accelerator} build of torch, or a build of the package for this one"
    elif is_of_this_release and phrases.has_other_abi(symbol, torch):
        yield f"{this}, which lacks it: its std::string is {torch.string_abi}"
        yield f"install a build of the package with the {torch.string_abi} ABI"
    elif symbols.is_torchs(symbol.name):
        yield f"{this}, which lacks it"
