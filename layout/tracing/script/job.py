"""What a traced process and the one that started it share: a job, and a folder of files.

Files outlast a crash, and need no descriptor that the script could close or inherit.
"""

from __future__ import annotations

import io
import os
import pickle
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from layout.timeline.copies import Copy
from layout.tracing.recording import Options, Progress

_SERIES_BYTES = 1 << 20
"""A pickler writes once what many steps share, but keeps all that it writes. Hence a limit."""


@dataclass(frozen=True)
class Job:
    target: str
    """A file's path as it was typed, or a module's name."""
    is_module: bool
    arguments: tuple[str, ...]
    options: Options
    shows_traceback: bool
    """Whether Python is to print an uncaught error, because no replay will."""
    encoding: str
    """That of the script's output."""
    own_stdout: int | None = None
    """A descriptor to make its standard output once the recording has ended."""
    import_path: tuple[str, ...] = ()
    """Folders for the end of `sys.path`."""


class Folder:
    def __init__(self, path: str) -> None:
        root = Path(path)
        self.job, self.output = root / "job", root / "output"
        self.released, self.relayed = root / "released", root / "relayed"
        """The script makes the first and waits for the second, before it takes its output back."""
        self._journal, self._copies = root / "journal", root / "copies"
        self._buffer = io.BytesIO()
        self._pickler, self._pickled = pickle.Pickler(self._buffer), 0

    def write(self, progress: Progress, taken: int) -> None:
        """Save some progress. `taken` is how much of the output has become steps."""
        if progress.copies:
            draft = self._copies.with_suffix(".draft")
            draft.write_bytes(pickle.dumps(progress.copies))
            os.replace(draft, self._copies)
        progress = replace(progress, copies=None)
        if progress != Progress(release=progress.release) or not self._journal.exists():
            ends_series = self._pickled > _SERIES_BYTES
            self._pickler.dump((progress, taken, ends_series))
            with self._journal.open("ab") as journal:
                self._pickled += journal.write(self._buffer.getvalue())
            if ends_series:
                self._pickler, self._pickled = pickle.Pickler(self._buffer), 0
            self._buffer.seek(0)
            self._buffer.truncate()

    def read(self) -> Iterator[tuple[Progress, int]]:
        """Each piece of progress that was written whole, with its `taken`."""
        taken = 0
        if self._journal.exists():
            with self._journal.open("rb") as journal:
                unpickler = pickle.Unpickler(journal)
                while True:
                    try:
                        progress, taken, ends_series = unpickler.load()
                    except (EOFError, pickle.UnpicklingError):
                        break
                    if ends_series:
                        unpickler = pickle.Unpickler(journal)
                    yield progress, taken
        if self._copies.exists():
            copies: list[Copy] = pickle.loads(self._copies.read_bytes())
            yield Progress(copies=copies), taken
