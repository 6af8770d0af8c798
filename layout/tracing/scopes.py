"""The variables that are in sight of a frame: the program's globals, and its running functions'."""

from __future__ import annotations

from collections.abc import Collection
from types import FrameType
from typing import Any

from layout.tracing.frames import is_function, locals_of
from layout.tracing.places import OwnFiles
from layout.tracing.variables import Scope


class Scopes:
    """Gives the variables in sight of a frame.

    `main` has the script's globals, of which the `hidden` are not the user's. `outside` is the `id`
    of the frame that runs the script.
    """

    def __init__(
        self, own: OwnFiles, main: dict[str, Any], hidden: Collection[str], outside: int
    ) -> None:
        self._own, self._main, self._hidden, self._outside = own, main, hidden, outside
        self.modules = {str(main.get("__name__")): main}
        """The globals of each module that has been followed, by its name."""

    def at(self, frame: FrameType) -> list[Scope]:
        """The scopes in sight of a frame.

        Outermost first. Another module's globals go by its name, as in `config.mean`.
        """
        if frame.f_globals is not self._main:
            self.modules.setdefault(str(frame.f_globals.get("__name__")), frame.f_globals)
        variables = dict(self._main)
        for name in self._hidden:
            variables.pop(name, None)
        for module, others in self.modules.items():
            if others is not self._main:
                public = (item for item in list(others.items()) if item[0][:2] != "__")
                variables.update((f"{module}.{name}", value) for name, value in public)
        functions = enumerate(self._functions(frame), 1)
        inner = (Scope(depth, f.f_code.co_name, locals_of(f)) for depth, f in functions)
        return [Scope(0, "", variables), *inner]

    def prefix_of(self, frame: FrameType) -> str:
        """What comes before the name of one of a frame's globals."""
        return "" if frame.f_globals is self._main else f"{frame.f_globals.get('__name__')}."

    def depth_of(self, frame: FrameType | None) -> int:
        return len(self._functions(frame))

    def _functions(self, frame: FrameType | None) -> list[FrameType]:
        frames = []
        while frame and id(frame) != self._outside:
            if is_function(frame.f_code) and self._own.has(frame):
                frames.append(frame)
            frame = frame.f_back
        return frames[::-1]
