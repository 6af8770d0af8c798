"""Find the tensors that a script's variables hold, without running its code or keeping any."""

from __future__ import annotations

import inspect
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import islice
from types import FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

from layout.timeline.tensors import Name

PATIENCE = 500
"""The search inside one variable ends after so many values in a row that are no tensor."""
_DEEPEST = 24
_PLAIN = frozenset((int, float, complex, bool, str, bytes, range, type(None)))
_OWN_MODULES = ("__main__", "types")
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")
_RNN_WEIGHTS = "_flat_weights"
"""A recurrent module holds its parameters a second time, in this list."""

_name = lru_cache(maxsize=1 << 16)(Name)
"""The same names come up after every statement, and finding one is quicker than making it."""


class Scope(NamedTuple):
    depth: int
    function: str
    variables: Mapping[str, Any]
    """A copy."""


class Search:
    """One look through some scopes, outermost first. Drop it before the script goes on."""

    def __init__(self, scopes: Sequence[Scope]) -> None:
        self.names: list[Name] = []
        self.tensors: list[Any] = []
        """The real tensor that each of `names` holds."""
        self.spare: list[tuple[Name, Any]] = []
        """Those inside a library's objects, which count only if they have no other name."""
        self.handles: dict[Name, Any] = {}
        self.storages: list[Any] = []
        self._visited = set[int]()
        for self._depth, self._function, variables in scopes:
            for name, value in variables.items():
                kind = _KINDS[type(value)]
                if kind == "tensor":  # The common case, which would be slower as a call.
                    self.names.append(_name(self._depth, self._function, name))
                    self.tensors.append(value)
                elif kind and type(name) is str and not name.startswith("__"):
                    self._patience = PATIENCE
                    self._visit(name, value, kind, 0, False)

    def strays(self, tensors: dict[int, Any], named: Iterable[tuple[Name, int]]) -> dict[int, int]:
        """How many references to each of `tensors` are neither a name's nor a recorder's.

        `named` has each of their names, with its key in `tensors`.
        """
        wanted = set(map(id, tensors.values()))
        spare = [(name, id(tensor)) for name, tensor in self.spare if id(tensor) in wanted]
        spare_names, spare_ids = dict(spare), Counter(each for _, each in spare)
        # One reference is in `tensors`, and one is the argument. A spare has its own, and ours.
        counts = {
            key: sys.getrefcount(tensors[key]) - 2 - 2 * spare_ids[id(tensors[key])]
            for key in tensors
        }
        for name, key in named:
            # Ours are in `self.tensors` and, for a variable, in the copy of its scope.
            counts[key] -= 1 if name in spare_names else 2 + name.path.isidentifier()
        return counts

    def _visit(self, path: str, value: Any, kind: str, level: int, is_spare: bool) -> None:
        name = _name(self._depth, self._function, path)
        if kind in ("tensor", "handle", "storage"):
            self._patience = PATIENCE
            if kind == "handle":
                self.handles[name] = value
            elif kind == "storage":
                self.storages.append(value)
            elif is_spare:
                self.spare.append((name, value))
            else:
                self.names.append(name)
                self.tensors.append(value)
        elif level < _DEEPEST and id(value) not in self._visited:
            self._visited.add(id(value))
            is_spare |= kind == "object" and type(value).__module__ not in _OWN_MODULES
            spell, members = _members(value, kind)
            if kind == "module" and (again := _attributes(value).get(_RNN_WEIGHTS)):
                self._visit(f"{path}.{_RNN_WEIGHTS}", again, _KINDS[type(again)], level + 1, True)
            for key, member in members:
                self._patience -= 1
                if self._patience < 0:
                    break
                inner = _KINDS[type(member)]
                if inner == "tensor" and not is_spare:  # As above.
                    self._patience = PATIENCE
                    self.names.append(_name(self._depth, self._function, path + spell(key)))
                    self.tensors.append(member)
                elif inner:
                    self._visit(path + spell(key), member, inner, level + 1, is_spare)


def scopes_of(frames: Sequence[FrameType], namespace: Mapping[str, Any]) -> list[Scope]:
    """`frames` are those of the script's functions, outermost first."""
    inner = (Scope(i, frame.f_code.co_name, locals_of(frame)) for i, frame in enumerate(frames, 1))
    return [Scope(0, "", dict(namespace)), *inner]


def is_function(frame: FrameType) -> bool:
    """Not a module, a class body, a lambda or a comprehension."""
    return bool(frame.f_code.co_flags & inspect.CO_OPTIMIZED) and frame.f_code.co_name[0] != "<"


def is_plain(value: object) -> bool:
    return type(value) in _PLAIN


def locals_of(frame: FrameType) -> dict[str, Any]:
    """Before Python 3.13, asking for them leaves a copy in the frame, which keeps them alive."""
    kept, code = frame.f_locals, frame.f_code
    copy = dict(kept)
    # The three are the frame's, ours and the call's. A fourth is a debugger's, or `locals()`.
    if type(kept) is dict and sys.getrefcount(kept) <= 3:
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            kept.pop(name, None)
    return copy


class _Kinds(dict[type, str]):
    def __missing__(self, cls: type) -> str:
        return self.setdefault(cls, _kind(cls))


_KINDS = _Kinds()


def _kind(cls: type) -> str:
    """How to look inside an object of a class. Empty if there is no need to."""
    ancestors = {f"{each.__module__}.{each.__qualname__}" for each in cls.__mro__}
    for kind, classes in (
        ("tensor", {"torch.Tensor"}),
        ("handle", {"layout.c10.handle.Handle"}),
        ("storage", {"torch.storage.UntypedStorage", "torch.storage.TypedStorage"}),
        ("module", {"torch.nn.modules.module.Module"}),
        ("sequence", {"builtins.list", "builtins.tuple", "collections.deque"}),
        ("mapping", {"builtins.dict"}),
    ):
        if classes & ancestors:
            return kind
    is_code = issubclass(cls, type | ModuleType | FunctionType | BaseException)
    is_ours = any(name.startswith("layout.") for name in ancestors)
    return "object" if cls.__dictoffset__ and not (is_code or is_ours) else ""


def _members(value: Any, kind: str) -> tuple[Any, Iterable[tuple[Any, Any]]]:
    """How to spell a key, and the keys with their values. No method of a subclass runs."""
    if kind == "sequence":
        base: Any = next(each for each in (list, tuple, deque) if isinstance(value, each))
        return _index, enumerate(_copied(partial(base.__iter__, value)))
    if kind == "mapping":
        return _subscript, (
            ((i, k), v) for i, (k, v) in enumerate(_copied(dict.items(value).__iter__))
        )
    attributes = _attributes(value)
    if kind == "object":
        return _attribute, _copied(attributes.items().__iter__)
    tables = (attributes.get(name, {}) for name in _MODULE_TABLES)
    members = [member for table in tables for member in list(table.items())]
    return _attribute, members + [each for each in list(attributes.items()) if each[0][0] != "_"]


def _attributes(value: object) -> Any:
    return object.__getattribute__(value, "__dict__")


def _copied(start: Callable[[], Iterator[Any]]) -> Iterator[Any]:
    """Another thread may be changing the container. A long one is copied whole only if need be."""
    head = list(islice(start(), PATIENCE + 1))
    yield from head
    if len(head) > PATIENCE:
        yield from list(islice(start(), len(head), None))


@lru_cache(maxsize=1 << 16)
def _index(place: int) -> str:
    return f"[{place}]"


def _attribute(name: str) -> str:
    return f"[{name}]" if str(name).isdigit() else f".{name}"


def _subscript(place: tuple[int, object]) -> str:
    """A key that has no short and steady spelling goes by its position."""
    index, key = place
    parts = key if type(key) is tuple else (key,)
    return f"[{key!r}]" if all(map(is_plain, parts)) else f"[<key {index}>]"
