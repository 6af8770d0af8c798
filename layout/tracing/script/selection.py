"""Which code is followed: the user's own, or only what `--only` names."""

from __future__ import annotations

import os
import sys
from pathlib import Path, PurePath
from types import CodeType, FrameType, FunctionType

from layout.tracing.places import OwnFiles, is_ours


class Selection(OwnFiles):
    """Decides which frames are followed.

    `only` names a function, a file, a folder or a package. It then counts as the user's.
    """

    def __init__(self, only: str = "") -> None:
        super().__init__()
        self.only, self.has_matched = only, False
        self._path = Path(only).expanduser().absolute()
        self._matches: dict[int, tuple[CodeType, str]] = {}

    def has(self, frame: FrameType) -> bool:
        return super().has(frame) or bool(self.only and self._match(frame))

    def follows(self, frame: FrameType) -> bool:
        """Whether a frame is followed. Inside a named function, so are the user's that it calls."""
        if not self.only or self._match(frame):
            return self.has(frame)
        return self.has(frame) and "function" in self._matches_on_stack(frame)

    def is_inside(self, frame: FrameType) -> bool:
        return not self.only or bool(self._matches_on_stack(frame))

    def _matches_on_stack(self, frame: FrameType | None) -> set[str]:
        matches = set()
        while frame:
            matches.add(self._match(frame))
            frame = frame.f_back
        return matches - {""}

    def _match(self, frame: FrameType) -> str:
        """How a frame matches `only`: as a `function`, as a `file`, or not at all."""
        code = frame.f_code
        if id(code) not in self._matches:
            match = self._compare(frame, super().has(frame))
            self._matches[id(code)] = code, match
            self.has_matched = self.has_matched or bool(match)
        return self._matches[id(code)][1]

    def _compare(self, frame: FrameType, is_own: bool) -> str:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        file = PurePath(code.co_filename)
        if is_ours(code.co_filename):
            return ""
        qualified = _qualified_name(frame).replace(".<locals>", "")
        # A class stands for its methods.
        if f".{self.only}." in f".{qualified}." or f"{module}.{qualified}.".startswith(
            f"{self.only}."
        ):
            is_module = f"{module}.".startswith(f"{self.only}.")
            return "file" if is_module else "function"
        wanted = PurePath(os.path.normpath(self.only)).parts
        is_file = file.parts[-len(wanted) :] == wanted or (is_own and file.stem == self.only)
        return "file" if is_file or file.is_relative_to(self._path) else ""


def _qualified_name(frame: FrameType) -> str:
    """A function's name with its class. Python 3.10 keeps that only in the function object."""
    code = frame.f_code
    if sys.version_info >= (3, 11):
        return code.co_qualname
    classes = (each for each in list(frame.f_globals.values()) if issubclass(type(each), type))
    methods = (vars(each).get(code.co_name) for each in classes)
    own = (each for each in methods if type(each) is FunctionType and each.__code__ is code)
    return next((each.__qualname__ for each in own), code.co_name)
