"""What objects ask of the layers above them: to be shown, and to become a real tensor.

`print(snapshot)` has to be a method of the snapshot, yet the decoder must not know about terminals.
So the method calls `hooks.display`, which `layout/__init__.py` sets to `layout.api.display`.
"""

from typing import Any, Protocol


class Display(Protocol):
    def text(self, shown: Any) -> str:
        """A snapshot or a replay, for `print`."""

    def styled(self, shown: Any) -> Any:
        """A snapshot, in colour, for rich."""

    def widget(self, shown: Any) -> str:
        """A snapshot, replay, trace or simulated object, as HTML for a notebook."""

    def page(self, shown: Any) -> str:
        """A replay, as a whole web page."""

    def to_torch(self, tensor: Any) -> Any:
        """A real copy of a simulated tensor."""


display: Display
