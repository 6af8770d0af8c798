"""A release as a value: its declarations, enum tables and traits."""

from __future__ import annotations

import dataclasses
import re
import sys
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from types import MappingProxyType
from typing import TypeAlias

from cffi import FFI

from layout.abi import catalog, declarations, folders, platforms, versions
from layout.abi.devices import Devices
from layout.abi.dispatch_keys import DispatchKeys
from layout.abi.dtypes import DTypes
from layout.abi.fields import Field, Struct
from layout.abi.platforms import Platform
from layout.abi.traits import Traits
from layout.errors import LayoutError, UnsupportedRelease, unknown_name


@dataclass(frozen=True)
class Release:
    """One minor release of torch, built for one platform. Get one from `release()`."""

    name: str
    cxx11_abi: bool
    """Whether it has the C++11 `std::string`. Only libstdc++ has an older one."""
    platform: str = platforms.DEFAULT

    def __str__(self) -> str:
        return self.name if self.platform == platforms.DEFAULT else f"{self.name}@{self.platform}"

    def __reduce__(self) -> tuple[object, ...]:
        return _shared, (self.name, self.cxx11_abi, self.platform)

    @cached_property
    def runtime(self) -> Platform:
        """The platform's standard library, RTTI and allocator."""
        return platforms.named(self.platform)

    @property
    def string_abi(self) -> str | None:
        """`cxx11` or `pre-cxx11`. Only libstdc++ has a choice."""
        if self.runtime.standard_library != "libstdc++":
            return None
        return "cxx11" if self.cxx11_abi else "pre-cxx11"

    @property
    def allocator(self) -> str:
        """Where a CPU storage's data comes from, such as `posix_memalign` or `mimalloc`."""
        since = self.runtime.allocators
        return since[catalog.newest(since, self.name) or ""]

    @cached_property
    def unproven(self) -> Mapping[str, str]:
        """What no check has confirmed here, and why: a type, a `Struct.field`, or a behaviour."""
        here = catalog.order(self.name)
        return {
            what: row["why"]
            for what, row in catalog.table("unproven")[self.platform].items()
            if catalog.order(row.get("since", self.name)) <= here
            and here <= catalog.order(row.get("through", self.name))
        }

    def proves(self, what: str) -> bool:
        """Whether a check has confirmed a struct, or a `Struct.field`, on this platform."""
        return what not in self.unproven and what.partition(".")[0] not in self.unproven

    def struct(self, name: str) -> Struct:
        """A struct's field table. The name may carry its namespace, in any letter case."""
        if name not in self._structs:
            self._structs[name] = self._load(name)
        return self._structs[name]

    @cached_property
    def struct_names(self) -> tuple[str, ...]:
        return declarations.names("struct", self._build)

    def enum(self, name: str) -> Mapping[str, int]:
        """An enum's values, by their C++ names."""
        if name not in self.enum_names:
            raise unknown_name("enum", name, self.enum_names)
        return MappingProxyType(declarations.enum(name, self._build))

    @cached_property
    def enum_names(self) -> tuple[str, ...]:
        return declarations.names("enum", self._build)

    @cached_property
    def traits(self) -> Traits:
        return Traits.of(self.name, self.runtime.member_names)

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
        """Find the bits of a reference count, which a trait spells `name` or `name[low:high]`."""
        name, *bits = re.findall(r"\w+", spelling)
        field = self.struct("intrusive_ptr_target")[name]
        low, high = map(int, bits or (0, field.bit_width))
        return dataclasses.replace(field, bit_offset=field.bit_offset + low, bit_width=high - low)

    @property
    def ffi(self) -> FFI:
        """The cffi types that `.raw` pointers have."""
        return declarations.typed_ffi(self._build)

    @cached_property
    def opaque_types(self) -> Mapping[str, int]:
        """The types that the model never looks inside, and how many 64-bit words each takes."""
        return declarations.opaque_types(self._build)

    def structs_in_order(self) -> list[Struct]:
        """Every struct, each after those that it holds by value."""
        return [self.struct(each.name) for each in declarations.in_order(self._build)]

    def require(self, present: bool, what: str) -> None:
        """Refuse something that this release does not have."""
        if not present:
            raise UnsupportedRelease(f"torch {self.name} has no {what}")

    @cached_property
    def _structs(self) -> dict[str, Struct]:
        return {}

    @property
    def _build(self) -> declarations.Build:
        return declarations.Build(self.name, self.platform, self.cxx11_abi)

    def _load(self, spelling: str) -> Struct:
        name = struct_name(spelling)
        declaration = declarations.find(name, self._build)
        if declaration is None:
            starts = (each.partition("@")[0] for each in catalog.revisions()[name])
            first = min(starts, key=catalog.order)
            is_later = catalog.order(first) > catalog.order(self.name)
            when = f"; it arrives in {first}" if is_later else ""
            raise UnsupportedRelease(f"torch {self} has no {name}{when}")
        return declarations.measure(declaration)


ReleaseLike: TypeAlias = Release | str | None


def struct_name(spelling: str) -> str:
    """Give a struct's proper name: `TensorImpl`, for `c10::tensorimpl` and the like."""
    known = {name.lower(): name for name in declarations.all_structs()}
    bare = re.sub(r"^.*(::|\s)", "", str(spelling).partition("<")[0].strip())
    if bare.lower() not in known:
        raise unknown_name("struct", bare, known.values(), typed=spelling)
    return known[bare.lower()]


_SHARED: dict[Release, Release] = {}


def _shared(name: str, cxx11_abi: bool, platform: str = platforms.DEFAULT) -> Release:
    """The one object for a release, so that its tables are made once. Pickles name this."""
    if sys.maxsize < 2**32:  # cffi lays structs out for this Python's pointers.
        raise LayoutError("c10-layout needs a 64-bit Python, as torch does, and this one is 32-bit")
    wanted = Release(name, cxx11_abi, platform)
    if not cxx11_abi and wanted.string_abi is None:
        raise UnsupportedRelease(f"{platform} has no pre-cxx11 ABI, which is libstdc++'s alone")
    return _SHARED.setdefault(wanted, wanted)


def release(version: ReleaseLike = None, *, cxx11_abi: bool | None = None) -> Release:
    """The release that `version` names: `2.13`, `torch==2.13.0+cu128`, `2.13@macos-arm64`...

    Without a platform it means linux-x86_64. With no version, it is the installed torch's build,
    or else the newest release on this host. `cxx11_abi` defaults to the installed library's in
    that case, and otherwise to that of the wheel that the name describes.
    """
    if version is None:
        if installed := unsupported_install():
            warnings.warn(fallback_note(installed), stacklevel=2)
        version = fallback() if installed else _default()
    if isinstance(version, Release):
        if cxx11_abi is None:
            return version
        return _shared(version.name, bool(cxx11_abi), version.platform)
    if not isinstance(version, str):
        why = ": as a number, 2.10 is the same as 2.1" if isinstance(version, float) else ""
        raise TypeError(f"give the release as a string such as '2.13', not {version!r}{why}")
    version, platform = versions.split(version)
    if platform and not version:
        version = release().name
    platform = platform or platforms.DEFAULT
    if cxx11_abi is None:
        cxx11_abi = not _has_two_abis(platform) or versions.usual_abi(version, platform)
    return _shared(versions.parse(version), bool(cxx11_abi), platform)


def releases(platform: str = platforms.DEFAULT) -> tuple[Release, ...]:
    """Every supported release on one platform, oldest first."""
    return tuple(release(f"{name}@{platform}") for name in catalog.supported())


def release_of(version: str, library: Path | None) -> Release:
    """The release of one build, whose library decides the platform and ABI if it is there."""
    if library is None or not library.is_file():
        return release(version)
    platform = platforms.modelled(versions.platform_of(library))
    abi = versions.uses_cxx11_abi(library) if _has_two_abis(platform) else None
    return release(f"{versions.split(version)[0]}@{platform}", cxx11_abi=abi)


def _has_two_abis(platform: str) -> bool:
    return platforms.named(platform).standard_library == "libstdc++"


@cache
def _default() -> Release:
    folder, version = versions.installed_folder(), versions.installed_version()
    return release_of(version, folders.library_in(folder)) if folder and version else fallback()


def fallback() -> Release:
    """The newest release, on this host's platform if that is modelled."""
    host = platforms.host()
    return releases(host if host in platforms.names() else platforms.DEFAULT)[-1]


def fallback_note(installed: str) -> str:
    return (
        f"the installed torch {installed!r} is not supported, so this uses the newest release, "
        f"{fallback()}. `c10-layout verify` reports how yours differs."
    )


def unsupported_install() -> str | None:
    """The installed torch's version, if there is one and it or its platform is not supported."""
    folder, version = versions.installed_folder(), versions.installed_version()
    if version and (platform := _installed_platform(folder)) not in platforms.names():
        return f"{version}@{platform}"
    return None if versions.supported(version) else version


@cache
def _installed_platform(folder: Path | None) -> str:
    library = folder and folders.library_in(folder)
    return versions.platform_of(library) if library else platforms.DEFAULT
