"""A release's dtypes: their numbers, Python names and sizes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from layout.abi import catalog
from layout.errors import UnsupportedRelease, unknown_name

_PYTHON_TYPES: dict[type, str] = {int: "int64", float: "float64", complex: "complex128"}


@dataclass(frozen=True)
class DType:
    name: str
    """As in Python: `float32`."""
    number: int
    itemsize: int
    per_byte: int = 1
    """How many elements share a byte. Only the packed quantized types have more than one."""


class DTypes:
    """The dtypes of one release, found by number or by name."""

    def __init__(self, release: str, scalar_types: Mapping[str, int]) -> None:
        self._release = release
        self.undefined = DType("undefined", scalar_types["Undefined"], itemsize=0)
        self._by_number = {self.undefined.number: self.undefined}
        self._by_name: dict[str, DType] = {}
        for cpp_name, row in catalog.table("dtypes").items():
            if (number := scalar_types.get(cpp_name)) is not None:
                dtype = DType(row["name"], number, row["itemsize"], row.get("per_byte", 1))
                self._by_number[number] = dtype
                self._by_name |= dict.fromkeys([dtype.name, *row.get("aliases", ())], dtype)

    def __iter__(self) -> Iterator[DType]:
        return (dtype for dtype in self._by_number.values() if dtype is not self.undefined)

    def numbered(self, number: int) -> DType | None:
        return self._by_number.get(number)

    def named(self, spelling: object) -> DType:
        """Find a dtype by its spelling: `float32`, `torch.float32`, `float`, or a dtype object."""
        if isinstance(spelling, type):  # numpy.float32, say. Python's own types are the wide ones.
            text = _PYTHON_TYPES.get(spelling, spelling.__name__)
        else:
            text = str(spelling)
        name = text.strip().lower().rpartition(".")[2].removesuffix("_")
        if name in self._by_name:
            return self._by_name[name]
        if any(row["name"] == name for row in catalog.table("dtypes").values()):
            raise UnsupportedRelease(f"torch {self._release} has no dtype {name}")
        raise unknown_name("dtype", text, self._by_name)
