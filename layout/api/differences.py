"""`layout.diff`: what an upgrade changes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from layout.abi import Release, release
from layout.abi.changes import Change, changes, subject
from layout.render.differences import change_dict, diff_lines, unproven
from layout.render.lines import plain


@dataclass(frozen=True, repr=False)
class Diff:
    """The changes from one release to another. It is false if there are none."""

    old: Release
    new: Release
    struct: str | None
    changes: tuple[Change, ...]

    def __iter__(self) -> Iterator[Change]:
        return iter(self.changes)

    def __len__(self) -> int:
        return len(self.changes)

    def __repr__(self) -> str:
        return plain(diff_lines(self.old, self.new, self.struct, self.changes))

    def to_dict(self) -> dict[str, Any]:
        return {
            "old": self.old.name,
            "new": self.new.name,
            "old_platform": self.old.platform,
            "new_platform": self.new.platform,
            "struct": self.struct,
            "unproven": {
                side: dict(unproven(each, self.struct))
                for side, each in (("old", self.old), ("new", self.new))
            },
            "changes": [change_dict(change) for change in self],
        }


def diff(old: Release | str, new: Release | str, struct: str | None = None) -> Diff:
    """What changed in fields, encodings, enum values and behaviour.

    `struct` narrows it to one struct, with all that gives its bytes their meaning, or to one enum.
    """
    before, after = release(old), release(new)
    only = None if struct is None else subject(struct, after)
    return Diff(before, after, only, changes(before, after, only))
