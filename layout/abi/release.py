"""A release as a value: its declarations, enum tables and traits."""

from __future__ import annotations

import dataclasses
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from types import MappingProxyType
from typing import TypeAlias

from cffi import FFI

from layout.abi import catalog, declarations, versions
from layout.abi.devices import Devices
from layout.abi.dispatch_keys import DispatchKeys
from layout.abi.dtypes import DTypes
from layout.abi.fields import Field, Struct
from layout.abi.traits import Traits
from layout.errors import UnsupportedRelease, unknown_name


@dataclass(frozen=True)
class Release:
    """One minor release of torch, built with one `std::string` ABI. Get one from `release()`."""

    name: str
    cxx11_abi: bool

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return _shared, (self.name, self.cxx11_abi)

    def struct(self, name: str) -> Struct:
        """A struct's field table. The name may carry its namespace, in any letter case."""
        if name not in self._structs:
            self._structs[name] = self._load(name)
        return self._structs[name]

    @cached_property
    def struct_names(self) -> tuple[str, ...]:
        return declarations.names("struct", self.name)

    def enum(self, name: str) -> Mapping[str, int]:
        """An enum's values, by their C++ names."""
        if name not in self.enum_names:
            raise unknown_name("enum", name, self.enum_names)
        return MappingProxyType(declarations.enum(name, self.name))

    @cached_property
    def enum_names(self) -> tuple[str, ...]:
        return declarations.names("enum", self.name)

    @cached_property
    def traits(self) -> Traits:
        return Traits.of(self.name)

    @cached_property
    def dtypes(self) -> DTypes:
        return DTypes(self.name, self.enum("ScalarType"))

    @cached_property
    def devices(self) -> Devices:
        return Devices(self.enum("DeviceType"))

    @cached_property
    def dispatch_keys(self) -> DispatchKeys:
        return DispatchKeys(self.enum("BackendComponent"), self.enum("DispatchKey"))

    @cached_property
    def strong_count(self) -> Field:
        """Where every refcounted object keeps its strong count."""
        return self.count_bits(self.traits.strong_count)

    @cached_property
    def weak_count(self) -> Field:
        return self.count_bits(self.traits.weak_count)

    @cached_property
    def pyobj(self) -> Field:
        """Where a TensorImpl points at its Python object."""
        return next(field for field in self.struct("TensorImpl").walk() if field.name == "pyobj_")

    def count_bits(self, spelling: str) -> Field:
        """The field that a trait spells `name`, or `name[low:high]` for some of its bits."""
        name, *bits = re.findall(r"\w+", spelling)
        field = self.struct("intrusive_ptr_target")[name]
        low, high = map(int, bits or (0, field.bit_width))
        return dataclasses.replace(field, bit_offset=field.bit_offset + low, bit_width=high - low)

    @property
    def ffi(self) -> FFI:
        """The cffi types that `.raw` pointers have."""
        return declarations.typed_ffi(self.name, self.platform)

    @property
    def platform(self) -> str:
        """The file in `cdefs/platform/` that sizes the standard library's types."""
        return "cxx11" if self.cxx11_abi else "pre-cxx11"

    def require(self, present: bool, what: str) -> None:
        """Refuse something that this release does not have."""
        if not present:
            raise UnsupportedRelease(f"torch {self.name} has no {what}")

    @cached_property
    def _structs(self) -> dict[str, Struct]:
        return {}

    def _load(self, spelling: str) -> Struct:
        name = struct_name(spelling)
        declaration = declarations.find(name, self.name, self.platform)
        if declaration is None:
            first = min(catalog.revisions()[name], key=catalog.order)
            raise UnsupportedRelease(f"torch {self.name} has no {name}; it arrives in {first}")
        return declarations.measure(declaration)


ReleaseLike: TypeAlias = Release | str | None


def struct_name(spelling: str) -> str:
    """`TensorImpl`, for `c10::tensorimpl` and the like."""
    known = {name.lower(): name for name in declarations.names("struct", catalog.supported()[-1])}
    bare = re.sub(r"^.*(::|\s)", "", str(spelling).partition("<")[0].strip())
    if bare.lower() not in known:
        raise unknown_name("struct", bare, known.values())
    return known[bare.lower()]


@cache
def _shared(name: str, cxx11_abi: bool) -> Release:
    return Release(name, cxx11_abi)


def release(version: ReleaseLike = None, *, cxx11_abi: bool | None = None) -> Release:
    """The release that `version` names: `2.13`, `v2.13.0`, `torch==2.13.0+cu128` and so on.

    With no version, it is the installed torch's, or the newest if that is missing or unsupported.
    `cxx11_abi` defaults to the installed library's in that case, and otherwise to PyPI's.
    """
    if version is None and (installed := unsupported_install()):
        warnings.warn(fallback_note(installed), stacklevel=2)
        version = releases()[-1]
    elif version is None:
        version = _default()
    if isinstance(version, Release):
        return version if cxx11_abi is None else _shared(version.name, bool(cxx11_abi))
    if not isinstance(version, str):
        why = ": as a number, 2.10 is the same as 2.1" * isinstance(version, float)
        raise TypeError(f"give the release as a string such as '2.13', not {version!r}{why}")
    name = versions.parse(version)
    if cxx11_abi is None:
        cxx11_abi = catalog.table("releases")[name]["cxx11_abi"]
    return _shared(name, bool(cxx11_abi))


def releases() -> tuple[Release, ...]:
    """Every supported release, oldest first."""
    return tuple(release(name) for name in catalog.supported())


def release_of(version: str, library: Path) -> Release:
    """The release of one build, whose libc10 says which ABI it uses, if it is there to ask."""
    abi = versions.uses_cxx11_abi(library) if library.is_file() else None
    return release(version, cxx11_abi=abi)


@cache
def _default() -> Release:
    folder, version = versions.installed_folder(), versions.installed_version()
    if folder and version:
        return release_of(version, folder / "lib" / "libc10.so")
    return releases()[-1]


def fallback_note(installed: str) -> str:
    return (
        f"the installed torch {installed!r} is not supported, so this uses the newest release, "
        f"{releases()[-1]}. `c10-layout verify` reports how yours differs."
    )


def unsupported_install() -> str | None:
    """The installed torch's version, if there is one and it is not supported."""
    version = versions.installed_version()
    return None if versions.supported(version) else version
