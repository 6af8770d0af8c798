"""c10::VariableVersion: a count of in-place changes, shared by a tensor and its views."""

from layout.c10.intrusive_ptr import Counted


class VersionCounter(Counted):
    __slots__ = ()
    STRUCT = "VersionCounter"

    def _bump(self) -> None:
        """Autograd compares versions to notice that a saved tensor was changed in place."""
        self.fields.version_ = (self.fields.version_ + 1) % 2**32
