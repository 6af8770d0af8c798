"""Find the tensors that a program's variables hold, without running its code or keeping any."""

from __future__ import annotations

import ctypes
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from types import FrameType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from layout.timeline.tensors import Name
from layout.tracing.frames import is_function, locals_of

MOST_VALUES = 50_000
MOST_CONTAINERS = 500
"""The search inside one variable ends after so many of either in a row, with no tensor."""
_LIBRARY_COST = 50
"""A value inside a library's object counts as this many, since those are seldom of interest."""
_DEEPEST = 24
_PLAIN = frozenset((int, float, complex, bool, str, bytes, range, type(None)))
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")
_RNN_WEIGHTS = "_flat_weights"
"""A recurrent module holds its parameters a second time, in this list."""

_dict_at = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_void_p)(
    ("PyObject_GenericGetDict", ctypes.pythonapi)
)
"""An object's attributes. Its `__dict__` may be a proxy's property, or missing, as a Task's is."""
_name = lru_cache(maxsize=1 << 16)(Name)
"""The same names come up after every statement, and finding one is quicker than making it."""


class Scope(NamedTuple):
    depth: int
    function: str
    variables: Mapping[str, Any]
    """A copy."""


class Search:
    """One look through some scopes, outermost first. Drop it before the program goes on.

    `own_modules` are the names of the user's modules, whose classes may hold tensors too.
    """

    def __init__(self, scopes: Sequence[Scope], own_modules: Iterable[str]) -> None:
        self.names: list[Name] = []
        self.tensors: list[Any] = []
        """The real tensor that each of `names` holds."""
        self.in_libraries: list[tuple[Name, Any]] = []
        """Those inside a library's objects, which count only if they have no other name."""
        self.handles: dict[Name, Any] = {}
        """The simulated objects."""
        self.storages: list[Any] = []
        self.unfinished: list[str] = []
        """The variables that were too large to look through."""
        self._own = {"types", *own_modules}
        self._visited, self._kinds = set[int](), _Kinds()
        for self._depth, self._function, variables in scopes:
            for name, value in variables.items():
                kind = self._kinds[type(value)]
                if kind and type(name) is str and not name.startswith("__"):
                    self._start_again()
                    self._variable = name
                    self._visit(name, value, kind, 0, False)

    def _start_again(self) -> None:
        self._values, self._containers = MOST_VALUES, MOST_CONTAINERS

    def _visit(self, path: str, value: Any, kind: str, level: int, in_library: bool) -> None:
        if kind in ("tensor", "handle"):
            name = _name(self._depth, self._function, path)
            self._start_again()
            if kind == "handle":
                self.handles[name] = value
            elif in_library:
                self.in_libraries.append((name, value))
            else:
                self.names.append(name)
                self.tensors.append(value)
        elif kind == "storage":
            self.storages.append(value)
        elif kind == "class" and _module_of(value) not in self._own:
            return
        elif id(value) not in self._visited:
            self._visited.add(id(value))
            in_library = in_library or (
                kind == "object" and _module_of(type(value)) not in self._own
            )
            self._containers -= 1
            if self._containers < 0 or level == _DEEPEST:
                self._give_up(in_library)
            else:
                self._look_inside(path, value, kind, level + 1, in_library)

    def _look_inside(self, path: str, value: Any, kind: str, level: int, in_library: bool) -> None:
        cost = _LIBRARY_COST if in_library else 1
        most = max(self._values // cost, 0)
        keys, members, spell = _members(value, kind, most + 1)
        if len(members) > most:
            del members[most:]
            self._give_up(in_library)
        self._values -= len(members) * cost
        kinds = set(map(self._kinds.__getitem__, set(map(type, members))))
        if kind == "sequence" and kinds == {"tensor"} and not in_library:  # A long one, perhaps.
            self._start_again()
            self.names += _elements(self._depth, self._function, path, len(members))
            self.tensors += members
        elif any(kinds):
            for index, member in enumerate(members):
                if inner := self._kinds[type(member)]:
                    is_second = in_library or (kind == "module" and keys[index] == _RNN_WEIGHTS)
                    self._visit(path + spell(index, keys[index]), member, inner, level, is_second)
                    if self._containers < 0:
                        break

    def _give_up(self, in_library: bool) -> None:
        if not in_library:
            self.unfinished.append(self._variable)


def tensors_in_sight(frame: FrameType) -> tuple[list[str], list[Any]]:
    """The real tensors that one frame's code can reach, with their paths. Variables come first."""
    code, module = frame.f_code, frame.f_globals
    local = locals_of(frame) if is_function(code) or code.co_name == "<lambda>" else {}
    variables = {name: module[name] for name in code.co_names if name in module} | local
    search = Search([Scope(0, "", variables)], [str(module.get("__name__"))])
    order = sorted(range(len(search.names)), key=lambda i: not search.names[i].path.isidentifier())
    return [search.names[i].path for i in order], [search.tensors[i] for i in order]


class _Kinds(dict[type, str]):
    """The kinds of the classes that one search has met. To keep a class keeps its tensors."""

    def __missing__(self, cls: type) -> str:
        if cls not in _KINDS:
            _KINDS[cls] = _kind(cls)
        return self.setdefault(cls, _KINDS[cls])


_KINDS: WeakKeyDictionary[type, str] = WeakKeyDictionary()


def _kind(cls: type) -> str:
    """How to look inside an object of a class. Empty if there is no need to."""
    ancestors = {f"{_module_of(each)}.{each.__qualname__}" for each in cls.__mro__}
    for kind, classes in (
        ("tensor", {"torch.Tensor"}),
        ("handle", {"layout.c10.handle.Handle"}),
        ("storage", {"torch.storage.UntypedStorage", "torch.storage.TypedStorage"}),
        ("module", {"torch.nn.modules.module.Module"}),
        ("sequence", {"builtins.list", "builtins.tuple", "collections.deque"}),
        ("mapping", {"builtins.dict"}),
        ("class", {"builtins.type"}),
    ):
        if classes & ancestors:
            return kind
    is_code = issubclass(cls, ModuleType | FunctionType | BaseException)
    is_ours = any(name.startswith("layout.") for name in ancestors)
    has_state = cls.__dictoffset__ or any("__slots__" in vars(each) for each in cls.__mro__)
    return "object" if has_state and not (is_code or is_ours) else ""


def _module_of(cls: type) -> str:
    try:
        return str(type.__dict__["__module__"].__get__(cls))
    except AttributeError:  # A class that C code or `exec` made may have none.
        return ""


_Spell = Callable[[int, Any], str]


def _members(value: Any, kind: str, most: int) -> tuple[Sequence[Any], list[Any], _Spell]:
    """A container's keys and values, and how to spell a key. No method of a subclass runs.

    Each container is copied in one call, since another thread may be changing it.
    """
    if kind == "sequence":
        base: Any = next(each for each in (list, tuple, deque) if issubclass(type(value), each))
        return range(most), list(islice(base.__iter__(value), most)), _subscript
    if kind == "mapping":
        members = list(islice(dict.values(value), most))
        keys = list(islice(dict.keys(value), len(members)))
        return keys, members[: len(keys)], _subscript
    table = _attributes(value)
    if kind == "module":
        tables = [table.get(name, {}) for name in _MODULE_TABLES]
        public = {k: v for k, v in table.items() if k[:1] != "_" or k == _RNN_WEIGHTS}
        table = {key: member for each in (*tables, public) for key, member in list(each.items())}
    return list(table), list(table.values()), _attribute


def _attributes(value: Any) -> dict[str, Any]:
    cls = type(value)
    if issubclass(cls, type):
        own = type.__dict__["__dict__"].__get__(value)
        return {name: member for name, member in list(own.items()) if not name.startswith("__")}
    table = dict.copy(_dict_at(id(value), None)) if cls.__dictoffset__ else {}
    for each in cls.__mro__:
        for name, slot in vars(each).items() if "__slots__" in vars(each) else ():
            if type(slot) is MemberDescriptorType:
                try:
                    table[name] = slot.__get__(value)
                except AttributeError:  # It has not been set.
                    continue
    return table


@lru_cache(maxsize=256)
def _known_elements(depth: int, function: str, path: str) -> list[Name]:
    return []


def _elements(depth: int, function: str, path: str, count: int) -> list[Name]:
    """The names of a sequence's first elements."""
    names = _known_elements(depth, function, path)
    names += (Name(depth, function, f"{path}[{i}]") for i in range(len(names), count))
    return names[:count]


def _attribute(index: int, name: object) -> str:
    return f"[{name}]" if str(name).isdigit() else f".{name}"


def _subscript(index: int, key: object) -> str:
    """Spell a key. One that has no short and steady spelling goes by its position."""
    parts = key if type(key) is tuple else (key,)
    return f"[{key!r}]" if all(type(part) in _PLAIN for part in parts) else f"[<key {index}>]"
