"""Tell the user's own code from libraries, and find the user's place on the stack."""

from __future__ import annotations

import os
import sys
from collections import deque
from functools import cache
from pathlib import PurePath
from types import FrameType
from typing import Any

from layout.timeline.copies import Place
from layout.tracing.frames import locals_of

_INSTALLED = {"site-packages", "dist-packages"}
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_MODULE_FILE = os.path.join("torch", "nn", "modules", "module.py")


class OwnFiles:
    """The user's files: all but the standard library, installed packages, torch and this one."""

    def __init__(self, *always: str) -> None:
        self._known = dict.fromkeys(always, True)

    def has(self, frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        if file not in self._known:
            module = str(frame.f_globals.get("__name__"))
            # Torch may be a checkout, and its compiler writes files of its own.
            is_torch = module.partition(".")[0] == "torch"
            is_cell = file.startswith("<ipython-input")
            self._known[file] = is_cell or not (is_torch or _is_library(file))
        return self._known[file]

    def add(self, file: str) -> None:
        self._known[file] = True

    def nearest(self, frame: FrameType | None, stop: int = 0) -> FrameType | None:
        """The innermost frame of the user's, if it comes before the one whose `id` is `stop`."""
        while frame and id(frame) != stop:
            if self.has(frame):
                return frame
            frame = frame.f_back
        return None

    def layer(self, frame: FrameType | None) -> str:
        """If a library's layer is running, its path and class: `features.1 (InstanceNorm2d)`."""
        modules: list[Any] = []
        while frame and (modules or not self.has(frame)):
            code = frame.f_code
            if code.co_name == "_call_impl" and code.co_filename.endswith(_MODULE_FILE):
                modules.insert(0, locals_of(frame).get("self"))
            frame = frame.f_back
        if not modules:
            return ""
        paths = (_path(module, modules[-1]) for module in modules[:-1])
        path, kind = next(filter(None, paths), ""), type(modules[-1]).__name__
        return f"{path} ({kind})" if path else kind


def is_ours(file: str) -> bool:
    return file.startswith(_PACKAGE + os.sep)


def place_of(frame: FrameType) -> Place:
    return Place(frame.f_code.co_filename, frame.f_lineno or 0)


def line_from(there: Place, here: Place | None) -> str:
    """Name a line for a reader who is at another."""
    if there == here:
        return "this line"
    if here and there.file == here.file:
        return f"line {there.line}"
    return f"line {there.line} of {os.path.basename(there.file)}"


def _is_library(file: str) -> bool:
    if file.startswith("<") or not _INSTALLED.isdisjoint(PurePath(file).parts):
        return True
    return os.path.realpath(file).startswith(_library_folders())


@cache
def _library_folders() -> tuple[str, ...]:
    standard = os.path.dirname(sys.modules["os"].__file__ or "")
    return tuple(os.path.realpath(folder) + os.sep for folder in (standard, _PACKAGE))


def _path(root: Any, wanted: Any) -> str:
    """A submodule's path, as `named_modules` would spell it. No method of the user's runs."""
    waiting, seen = deque([("", root)]), set()
    while waiting:
        path, module = waiting.popleft()
        if module is wanted:
            return path[1:]
        if module is not None and id(module) not in seen:
            seen.add(id(module))
            children = vars(module).get("_modules", {})
            waiting.extend((f"{path}.{name}", child) for name, child in children.items())
    return ""
