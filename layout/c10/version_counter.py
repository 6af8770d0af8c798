"""c10::VariableVersion: a count of in-place changes, shared by a tensor and its views."""

from layout.abi import classes
from layout.c10.intrusive_ptr import Counted
from layout.c10.marks import internal


class VersionCounter(Counted):
    __slots__ = ()
    STRUCT = "VersionCounter"

    @internal("VersionCounter::VersionCounter", write="A new counter starts at version 0.")
    def construct(self) -> None:
        super().construct(classes.VERSION_COUNTER)

    @internal("VariableVersion::bump", write="This is how autograd notices a change in place.")
    def bump(self) -> None:
        self.fields.version_ = (self.fields.version_ + 1) % 2**32
