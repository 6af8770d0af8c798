"""One library, reduced to what it has to do with torch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from layout.extensions import binaries, library_names, symbols, tables
from layout.extensions.binaries import Binary


@dataclass(frozen=True, eq=False)
class Extension:
    path: Path
    """For a library in a wheel, the wheel's path and then its own."""
    binary: Binary
    """With only the imports and exports that are in torch's namespaces."""
    assertions: frozenset[str]
    """The lines that its assertions name, each as `c10/core/TensorImpl.h:1338`."""
    string_abi: str | None

    @property
    def imports(self) -> Mapping[str, str | None]:
        return self.binary.imports

    @property
    def links_torch(self) -> bool:
        return any(map(library_names.is_torchs, self.binary.links))


def read(path: Path, stream: BinaryIO) -> Extension | None:
    """None if the file is sound, but is nothing that a loader links."""
    file = binaries.File(stream)
    binary = binaries.read(file)
    if binary is None:
        return None
    imports = {
        symbol: library
        for symbol, library in binary.imports.items()
        if symbols.is_torchs(symbol) and (library is None or library_names.is_torchs(library))
    }
    abi = None
    if imports and binary.platform.startswith("linux"):  # Failing torch's names, libstdc++'s tell.
        abi = symbols.string_abi(imports) or symbols.string_abi(binary.imports)
    places = file.assertions(binary.constants) if imports else ()
    return Extension(
        path,
        replace(
            binary, imports=imports, exports=frozenset(filter(symbols.is_torchs, binary.exports))
        ),
        frozenset(f"{tables.header_name(source)}:{line}" for source, line in places),
        abi,
    )
