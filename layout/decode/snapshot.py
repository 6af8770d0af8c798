"""Snapshots: what an object held at one moment. They keep no link to memory."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, TypeVar

from layout import hooks
from layout.abi import Release, Struct


@dataclass(frozen=True)
class Symbolic:
    """A value that only a node knows. Its text is the expression, where that could be had."""

    text: str = "symbolic"
    hint: int | float | bool | None = dataclasses.field(default=None, compare=False)
    """Its value in the run that is being traced, if it has one that could be read."""

    def __repr__(self) -> str:
        return self.text


Number = int | Symbolic


@dataclass(frozen=True)
class Region:
    """The bytes of one struct or array that the decoder reached."""

    kind: str
    """A struct's name, or an array's, which ends in `[]`."""
    via: str
    """The pointers that lead here, such as `storage_->size_bytes_`. Empty for the object itself."""
    address: int
    data: bytes
    struct: Struct | None = None


@dataclass(frozen=True)
class Autograd:
    """What autograd knows about a tensor. As text it is one line, or empty if that is nothing."""

    requires_grad: bool
    is_leaf: bool
    grad_fn: str | None
    """The class of the node that made the tensor, such as `MulBackward0`."""
    grad: int | None
    """The address of the gradient's TensorImpl."""
    base: int | None
    """That of the tensor which this one is a view of."""

    def __str__(self) -> str:
        facts = (
            self.requires_grad and "requires_grad",
            self.grad_fn and f"grad_fn {self.grad_fn}",
            self.grad and f"gradient at {self.grad:#x}",
            self.base and f"a view of the tensor at {self.base:#x}",
        )
        return ", ".join(fact for fact in facts if isinstance(fact, str))


@dataclass(frozen=True, kw_only=True, repr=False)
class Snapshot:
    """An object as it was when it was read. Print one to see its byte map."""

    release: Release
    address: int
    type: str
    """The dynamic type, such as `at::SparseTensorImpl`, or the struct's name."""
    problems: tuple[str, ...]
    """Broken invariants, here or in anything pointed to."""
    notes: tuple[str, ...]
    """Things that are healthy, but mean that a field is not the whole answer."""
    regions: tuple[Region, ...]
    labels: Mapping[int, str]
    """What is known about the addresses that pointers hold."""

    @property
    def hints(self) -> dict[str, int | float | bool]:
        """The hint of each symbolic value that has one, by the text of its expression."""
        hints: dict[str, int | float | bool] = {}
        for value in vars(self).values():
            for each in value if isinstance(value, tuple) else (value,):
                if isinstance(each, Snapshot):
                    hints |= each.hints
                elif isinstance(each, Symbolic) and each.hint is not None:
                    hints[each.text] = each.hint
        return hints

    def to_dict(self) -> dict[str, Any]:
        """Give the values as JSON types. A symbolic one is a string, and a key of `hints`."""
        skipped = ("regions", "labels")
        names = (field.name for field in dataclasses.fields(self) if field.name not in skipped)
        values = {name: _as_json(getattr(self, name)) for name in names}
        if hints := self.hints:
            values["hints"] = hints
        return values | {"release": self.release.name, "platform": self.release.platform}

    def __getstate__(self) -> dict[str, Any]:
        return {k: dict(v) if isinstance(v, Mapping) else v for k, v in vars(self).items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            vars(self)[name] = MappingProxyType(value) if isinstance(value, dict) else value

    def __str__(self) -> str:
        return hooks.display.text(self)

    def __rich__(self) -> Any:
        return hooks.display.styled(self)

    def _repr_html_(self) -> str:
        return hooks.display.widget(self)

    __repr__ = __str__


@dataclass(frozen=True, kw_only=True, repr=False)
class ValueSnapshot(Snapshot):
    """A SymInt, SymBool, SymFloat or node."""

    value: int | float | bool | Symbolic


@dataclass(frozen=True, kw_only=True, repr=False)
class ShapeSnapshot(Snapshot):
    """A SizesAndStrides. Both tuples are empty if they could not be read."""

    sizes: tuple[Number, ...]
    strides: tuple[Number, ...]


@dataclass(frozen=True, kw_only=True, repr=False)
class StorageSnapshot(Snapshot):
    nbytes: Number
    data_ptr: int
    device: str | None
    resizable: bool
    use_count: int
    weak_use_count: int


@dataclass(frozen=True, kw_only=True, repr=False)
class TensorSnapshot(ShapeSnapshot):
    storage_offset: Number
    numel: Number
    dtype: str | None
    itemsize: int
    device: str | None
    flags: Mapping[str, int]
    """Every bit-field, by name. One-bit ones are bools."""
    key_set: int
    dispatch_keys: tuple[str, ...]
    version: int | None
    use_count: int
    weak_use_count: int
    storage: StorageSnapshot | None
    autograd: Autograd | None = None
    """None if `autograd_meta_` is null, or cannot be decoded."""


_S = TypeVar("_S", bound=Snapshot)


def with_hints(snapshot: _S, hints: Mapping[int, int | float | bool | None]) -> _S:
    """Add hints to a snapshot's symbolic values and labels. They go by the address of a node."""
    known = {at: hint for at, hint in hints.items() if hint is not None and at in snapshot.labels}
    by_text = {snapshot.labels[at]: hint for at, hint in known.items()}

    def hinted(value: Any) -> Any:
        if isinstance(value, Symbolic):
            return Symbolic(value.text, by_text.get(value.text))
        if isinstance(value, Snapshot):
            return with_hints(value, hints)
        return tuple(map(hinted, value)) if type(value) is tuple else value

    labels = {at: f"{snapshot.labels[at]}, hint {hint}" for at, hint in known.items()}
    fields = {name: hinted(value) for name, value in vars(snapshot).items()}
    fields["labels"] = MappingProxyType({**snapshot.labels, **labels})
    return type(snapshot)(**fields)


def _as_json(value: Any) -> Any:
    if isinstance(value, Snapshot):
        return value.to_dict()
    if isinstance(value, Autograd):
        return dataclasses.asdict(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple):
        return [_as_json(item) for item in value]
    return str(value) if isinstance(value, Symbolic | Release) else value
