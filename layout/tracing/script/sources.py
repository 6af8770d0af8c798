"""Refuse a script that Python could not start, before anything is run or written."""

from __future__ import annotations

import traceback
import warnings
from importlib.util import decode_source
from pathlib import Path


def check_script(path: Path) -> None:
    try:
        with warnings.catch_warnings():  # The script's own process will give them.
            warnings.simplefilter("ignore")
            compile(decode_source(path.read_bytes()), str(path), "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        if isinstance(error, SyntaxError) and error.text:
            shown = "".join(traceback.format_exception_only(error)).rstrip()
            raise ValueError(f"Python cannot compile {path}:\n{shown}") from None
        raise ValueError(f"{path} is not Python source in UTF-8: {error}") from None
