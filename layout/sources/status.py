"""The sizes that Linux reports in /proc/PID/status."""

from __future__ import annotations

import re


def size_in(status: str, field: str) -> int | None:
    """The bytes of a field such as `VmRSS`, given that file's text. None if it is not there."""
    match = re.search(rf"^{field}:\s*(\d+) kB", status, re.MULTILINE)
    return 1024 * int(match[1]) if match else None
