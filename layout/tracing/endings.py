"""The ways in which a recorded program ends early."""

from __future__ import annotations

import traceback

from layout.timeline.copies import Place
from layout.tracing.interrupts import raise_later, sheltered
from layout.tracing.places import OwnFiles, is_ours


class Stop(BaseException):
    """Ends a program at the limit on steps. It is no Exception, so most handlers let it pass."""

    has_arrived = False

    @sheltered
    def __del__(self) -> None:
        if not self.has_arrived:  # A bare `except` has swallowed it.
            raise_later(Stop())


def error_of(error: BaseException, own: OwnFiles) -> tuple[str, Place | None]:
    """The traceback as Python prints it but without our frames, and the user's line that raised."""
    if isinstance(error, SystemExit):
        return f"SystemExit: {error.code}" if error.code else "", None
    frames = [each for each in traceback.walk_tb(error.__traceback__) if own.has(each[0])]
    theirs = {frame.f_code.co_filename for frame, _ in frames}
    report = traceback.TracebackException.from_exception(error)
    part: traceback.TracebackException | None = report
    while part:
        part.stack[:] = [f for f in part.stack if f.filename in theirs or not is_ours(f.filename)]
        part = part.__cause__ or part.__context__
    place = Place(frames[-1][0].f_code.co_filename, frames[-1][1]) if frames else None
    return "".join(report.format()).rstrip(), place
